"""A recording read from the cache is the recording, whatever has happened to either."""

import os
from functools import cache
from pathlib import Path

import pytest

from support import replay, write_market
from tickpaper.data import decoded_cache
from tickpaper.data.readers import read_recording
from tickpaper.errors import InputError
from tickpaper.events import one_by_one
from tickpaper.replay.verify import DiffersError, verify
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.folder import StateFolder


@pytest.fixture
def tape(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKPAPER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(decoded_cache, "FRAMES_A_BLOCK", 300)
    monkeypatch.setattr(decoded_cache, "SMALLEST_KEPT_BYTES", 0)
    monkeypatch.setattr(decoded_cache, "LEAST_FREE_BYTES", 0)
    return write_market(tmp_path, GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=1), 20)[0]


def through_cache(path, warnings=None):
    return list(
        one_by_one(decoded_cache.read_frames(path, (warnings if warnings is not None else []).append))
    )


def plainly(path):
    return list(read_recording(path, lambda _: None))


def entries():
    return sorted(decoded_cache.cache_folder().glob("*"))


def test_the_second_reading_decodes_nothing_and_gives_the_same_events_and_warnings(tape, monkeypatch):
    tape.write_bytes(tape.read_bytes()[:-20])
    first, again = [], []
    assert through_cache(tape, first) == (wanted := plainly(tape))
    monkeypatch.setattr(decoded_cache, "read_packed", None)
    assert through_cache(tape, again) == wanted and again == first and "torn" in first[0]


def test_verify_reads_the_file_itself_and_so_finds_a_cache_that_misled_the_replay(tape, tmp_path):
    (elsewhere := tmp_path / "other").mkdir()
    other, instruments = write_market(elsewhere, GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=2), 20)
    through_cache(other)
    [entry] = entries()
    entry.rename(entry.with_name(decoded_cache._name_of(tape)))
    replay(tape, "[strategies.hold]\nkind = 'hold'", tmp_path / "state", instruments)
    with pytest.raises(DiffersError):
        verify(StateFolder(tmp_path / "state"))


def _book(stamp, levels):
    return stamp + b' {"topic":"orderbook.50.BTCUSDT","type":"delta","ts":5,"data":{%b,"u":1}}\n' % levels


ODD_LINES = {
    "no levels": lambda stamp: _book(stamp, b'"b":[],"a":[]'),
    "many levels, unquoted": lambda stamp: _book(
        stamp, b'"b":[%b[1,2.5]],"a":[[3,0]]' % (b"[2,1]," * 70_000)
    ),
    "keys in another order": lambda stamp: _book(stamp, b'"b":[],"a":[]').replace(b'{"t', b'{"x":1,"t'),
    "a reply": lambda stamp: stamp + b' {"op":"ping"}\n',
    "spaces before our own record": lambda stamp: stamp + b'   {"tickpaper":"timer","time_ns":1} \n',
    "no prints": lambda stamp: stamp + b' {"topic":"publicTrade.BTCUSDT","data":[]}\n',
    "blank": lambda stamp: b"\n",
    "time goes back": lambda stamp: _book(b"1" + b"0" * 18, b'"b":[],"a":[]'),
    "time is too late": lambda stamp: _book(b"9" * 19, b'"b":[],"a":[]'),
    "a letter in the stamp": lambda stamp: _book(stamp[:-1] + b":", b'"b":[],"a":[]'),
    "no space": lambda stamp: _book(stamp, b'"b":[],"a":[]').replace(b" ", b"_"),
    "a negative size": lambda stamp: _book(stamp, b'"b":[["1","-1"]],"a":[]'),
    "torn": lambda stamp: _book(stamp, b'"b":[["1'),
}


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("place", [0, 3, 7, 11])
def test_many_lines_at_once_give_the_events_warnings_and_error_of_one_at_a_time(
    tmp_path, monkeypatch, odd, place
):
    def outcome(read):
        events, warnings = [], []
        try:
            events.extend(one_by_one(read(path, warnings.append)))
        except InputError as error:
            return events, warnings, str(error)
        return events, warnings, None

    monkeypatch.setattr("tickpaper.storage.lines.BLOCK_BYTES", 1000)
    monkeypatch.setattr(decoded_cache, "FRAMES_A_BLOCK", 3)
    monkeypatch.setenv("TICKPAPER_CACHE_MB", "0")
    lines = list(_some_lines())
    lines.insert(place, ODD_LINES[odd](lines[max(place - 1, 0)][:19]))
    (path := tmp_path / "odd.tape").write_bytes(b"".join(lines))
    assert outcome(decoded_cache.read_frames) == outcome(read_recording)


def test_a_usual_tape_is_not_read_line_by_line(tape, monkeypatch):
    wanted = plainly(tape)
    monkeypatch.setattr("tickpaper.data.readers._FrameReader._line_by_line", None)
    assert through_cache(tape) == wanted


@cache
def _some_lines():
    frames = list(GeneratedMarket(["BTCUSDT"], seed=1).frames(3))[-11:]
    assert {frame[10:16] for _, frame in frames} == {b"orderb", b"public", b"ticker"}
    return [b"%d %b\n" % each for each in frames]


def test_every_record_of_the_stored_tapes_comes_back(tape):
    stored = sorted(Path(__file__).parents[1].glob("stored/*/tape/*.zst"))
    for path in stored:
        assert through_cache(path) == through_cache(path) == plainly(path)
    assert len(entries()) == len(stored) > 3


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tape):
    before, status = through_cache(tape), tape.stat()
    tape.write_bytes(tape.read_bytes().replace(b"ETHUSDT", b"SOLUSDT"))
    os.utime(tape, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert through_cache(tape) == plainly(tape) != before


def test_other_code_does_not_use_the_entry(tape, monkeypatch):
    through_cache(tape)
    monkeypatch.setattr(decoded_cache, "_reader_hash", lambda: b"another version")
    through_cache(tape)
    assert len(entries()) == 2


def test_a_file_that_changes_while_it_is_read_or_is_left_half_read_is_not_kept(tape):
    reading = decoded_cache.read_frames(tape, print)
    next(reading)
    reading.close()
    reading = decoded_cache.read_frames(tape, print)
    next(reading)
    tape.write_bytes(tape.read_bytes() + b"\n")
    list(reading)
    assert entries() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda kept: kept[: len(kept) // 2],
        lambda kept: kept[:-3000] + b"x" + kept[-2999:],
        lambda kept: b"\xff" * 99,
        lambda kept: kept[16 + int.from_bytes(kept[:8], "little") :],  # without its first part
    ],
)
def test_a_damaged_entry_costs_only_time(tape, damage):
    through_cache(tape)
    [entry] = entries()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert through_cache(tape) == plainly(tape) and entry.read_bytes() == sound


def test_it_keeps_to_its_limit_by_dropping_the_oldest(tape, monkeypatch):
    monkeypatch.setenv("TICKPAPER_CACHE_MB", "1")
    for number in range(12):
        copy = tape.with_name(f"{number}.tape")
        copy.write_bytes(tape.read_bytes())
        before = entries()
        through_cache(copy)
        [new] = set(entries()) - set(before)
        os.utime(new, (number, number))
        assert sum(entry.stat().st_size for entry in entries()) <= 1_000_000
    assert 1 < len(entries()) < 12 and min(entry.stat().st_mtime for entry in entries()) == 12 - len(
        entries()
    )


def test_with_no_room_or_no_folder_it_reads_all_the_same(tape, monkeypatch):
    monkeypatch.setenv("TICKPAPER_CACHE_MB", "0")
    assert through_cache(tape) == plainly(tape) and entries() == []
    monkeypatch.setenv("TICKPAPER_CACHE_MB", "lots")
    with pytest.raises(InputError, match="TICKPAPER_CACHE_MB"):
        through_cache(tape)
    monkeypatch.delenv("TICKPAPER_CACHE_MB")
    monkeypatch.setenv("TICKPAPER_CACHE_DIR", str(tape))
    assert through_cache(tape) == plainly(tape)
