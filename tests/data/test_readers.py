import gzip
import json
import zipfile

import pytest
import zstandard

from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError
from tickpaper.events import Trades
from tickpaper.input_limits import LINE
from tickpaper.simulator import GeneratedMarket

FRAMES = list(GeneratedMarket(["BTCUSDT"], seed=1).frames(20))
TAPE = b"".join(b"%d %s\n" % row for row in FRAMES)
TRADES = [
    "timestamp,symbol,side,size,price,tickDirection,trdMatchID,grossValue,homeNotional,foreignNotional",
    "1696982287.4922,XUSDT,Sell,0.86,5.2390,MinusTick,a,4.5e+08,0.86,4.5",
    "1696982288.1,XUSDT,Buy,2,5.24,PlusTick,b,1e+09,2,10.48",
    "1696982289,XUSDT,Buy,3,5.25,PlusTick,c,1e+09,3,15.75",
]


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return list(Inputs([tmp_path / name], read.warnings.append).events())

    read.warnings = []
    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.gz", gzip.compress(TAPE)),
        ("two-members.GZ", gzip.compress(TAPE[:999]) + gzip.compress(TAPE[999:])),
        ("t.zst", zstandard.compress(TAPE[:999]) + zstandard.compress(TAPE[999:])),
        ("windows.txt", b"\xef\xbb\xbf" + TAPE.replace(b"\n", b"\r\n")),
        ("blank-lines", b"\n" + TAPE.replace(b"\n", b"\n\n")),
        ("no-last-newline", TAPE.rstrip()),
        ("tabs", TAPE.replace(b" {", b"\t{")),
        (
            "spaced",
            b"".join(b"%d %s\n" % (t, json.dumps(json.loads(f), sort_keys=True).encode()) for t, f in FRAMES),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tape_reads_the_same_however_it_was_saved(read, name, content):
    assert read(name, content) == read("clean", TAPE)
    assert (len(read("clean", TAPE)), read.warnings) == (len(FRAMES), [])


def test_bare_frames_are_timed_by_their_own_stamp_which_never_goes_back(read, tmp_path):
    frames = [frame for _, frame in FRAMES[:50]]
    frames[10], frames[30] = frames[30], frames[10]
    stamps = [json.loads(frame)["ts"] * 10**6 for frame in frames]
    times = [event.time_ns for event in read("bare.jsonl", b"\n".join(frames))]
    assert times == [max(stamps[: n + 1]) for n in range(50)]
    with zipfile.ZipFile(tmp_path / "day.zip", "w") as archive:
        archive.writestr("day.data", b"\n".join(frames))
    assert [event.time_ns for event in read("day.zip", (tmp_path / "day.zip").read_bytes())] == times


@pytest.mark.parametrize("content", [TAPE[:-9], TAPE[:-9] + b"\n", TAPE + b"17672"], ids=range(3))
def test_a_torn_last_line_is_skipped_with_a_warning(read, content):
    assert len(read("torn", content)) == len(FRAMES) - (len(content) < len(TAPE))
    assert ["torn last line" in warning for warning in read.warnings] == [True]


def test_a_gzip_file_whose_writer_was_killed_gives_what_it_has(read):
    events = read("killed.gz", gzip.compress(TAPE)[:-2000])
    assert len(FRAMES) / 2 < len(events) < len(FRAMES)
    assert events == read("clean", TAPE)[: len(events)]
    assert len(read.warnings) == 1


@pytest.mark.parametrize(
    "damage", [b"garbage", b'1767225600000000000 {"topic":"orderb', b"1767225600000 {}", b'{"a":1}']
)
def test_damage_elsewhere_is_an_error_with_file_and_line(read, damage):
    lines = TAPE.split(b"\n")
    with pytest.raises(InputError, match=r"damaged\.tape, line 501: "):
        read("damaged.tape", b"\n".join([*lines[:500], damage, *lines[500:]]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.gz", TAPE, "damaged"),
        ("t.zip", TAPE, "damaged"),
        ("t.tape", b"", "is empty"),
        ("t.tape", b"{" * (LINE.most_bytes + 10**6), "larger than the limit of 8 MiB"),
        (
            "t.tape",
            b'1767225600000000000 {"tickpaper":"header","time_ns":1,"format":99,"versions":{}}',
            "upgrade",
        ),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_a_tape_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_inputs_are_merged_by_time_whatever_their_order(tmp_path):
    paths = []
    for symbol in ("ETHUSDT", "BTCUSDT"):
        paths.append(tmp_path / symbol)
        paths[-1].write_bytes(b"".join(b"%d %s\n" % row for row in GeneratedMarket([symbol]).frames(5)))
    merged = list(Inputs(paths, pytest.fail).events())
    assert merged == list(Inputs(paths[::-1], pytest.fail).events())
    assert [event.time_ns for event in merged] == sorted(event.time_ns for event in merged)
    assert len(merged) == sum(path.read_bytes().count(b"\n") for path in paths)
    with pytest.raises(InputError, match="more than once"):
        Inputs([*paths, paths[0]], pytest.fail)


@pytest.mark.parametrize(
    "lines",
    [
        TRADES,
        TRADES[1:],
        [TRADES[0], *TRADES[:0:-1]],
        [*TRADES, "1696982290,XUS"],
        [f"{x}\r" for x in TRADES],
    ],
)
def test_a_trade_archive_with_or_without_header_in_either_order(read, lines):
    events = read("XUSDT2023-10-10.csv.gz", gzip.compress("\n".join(lines).encode()))
    assert all(type(event) is Trades for event in events)
    found = [(event.time_ns, trade.price, trade.size) for event in events for trade in event.prints()]
    assert found == [
        (1696982287492200000, 5.239, -0.86),
        (1696982288100000000, 5.24, 2),
        (1696982289 * 10**9, 5.25, 3),
    ]


def test_a_bad_row_in_a_trade_archive_names_its_line(read):
    with pytest.raises(InputError, match=r"x\.csv, line 3: .*price"):
        read("x.csv", "\n".join(TRADES).replace("5.24,", "five,").encode())
