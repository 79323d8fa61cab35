"""Files that are removed, replaced or cut under a running recorder."""

import os
import shutil

import pytest

from storage.runs import Run, check_books, checkpoints, halve, money, query, tapes
from storage.test_recover import REMEDY, mend, remove, start
from tickpaper.errors import InputError, TickpaperError
from tickpaper.replay.verify import verify
from tickpaper.storage.folder import StateFolder


def replace(file):
    file.with_name("other").write_bytes(b"not ours")
    file.with_name("other").replace(file)


def swap_folder(state):
    remove(state)
    shutil.copytree(state.parent / "another", state)


def overwrite_a_byte(file):
    with file.open("r+b") as opened:
        os.pwrite(opened.fileno(), bytes([file.read_bytes()[50] ^ 1]), 50)
    os.utime(file, (1, 1))  # the file system's clock may not have moved since the last write


PUT_BACK = {
    "open tape deleted": lambda state: remove(tapes(state)[-1]),
    "open tape replaced": lambda state: replace(tapes(state)[-1]),
    "journal deleted": lambda state: remove(state / "journal.sqlite"),
    "journal and WAL deleted": lambda state: remove(*state.glob("journal.sqlite*")),
    "WAL deleted": lambda state: remove(state / "journal.sqlite-wal"),
    "journal replaced": lambda state: replace(state / "journal.sqlite"),
    "checkpoints deleted": lambda state: remove(state / "checkpoints"),
    "models deleted": lambda state: remove(state / "models"),
}
LOST = {
    "open tape halved": lambda state: halve(tapes(state)[-1]),
    "open tape overwritten": lambda state: overwrite_a_byte(tapes(state)[-1]),
    "closed tape deleted": lambda state: remove(tapes(state)[1]),
    "folder deleted": remove,
    "folder moved": lambda state: state.rename(state.with_name("moved")),
    "folder replaced": swap_folder,
}


@pytest.mark.parametrize("damage", PUT_BACK | LOST)
def test_it_is_noticed_and_the_run_goes_on_with_every_fill(state, damage):
    with Run(state) as run:
        run.trade(2).commit()
        before = run.journal.db.execute("SELECT * FROM fills").fetchall()
        (PUT_BACK | LOST)[damage](state)
        run.trade(2).commit()
        assert run.recorder.needs_new_file
        assert ("file_lost" in {notice.event for notice in run.notices}) == (damage in LOST)
        told = len(run.notices)
        run.rotate().trade(2).commit()
        assert len(run.notices) == told > 0 and not run.recorder.needs_new_file
        with pytest.raises(TickpaperError, match="another tickpaper is using"):
            mend(state)
        fills = run.journal.db.execute("SELECT * FROM fills").fetchall()
    assert money(state)["fills"] == fills and fills[: len(before)] == before != fills
    assert len(query(state, "SELECT 1 FROM notices WHERE event LIKE 'file%'")) == told
    assert not start(state).restated
    check_books(state)
    if damage in LOST:
        with pytest.raises(TickpaperError, match=REMEDY):
            verify(StateFolder(state))
        assert "Lost: the tape" in mend(state)
    assert (verify(StateFolder(state)).first_record > 0) == (damage in LOST)
    assert money(state)["fills"] == fills


def test_what_took_a_files_place_is_kept(state):
    with Run(state) as run:
        replace(tapes(state)[-1]), replace(state / "journal.sqlite")
        run.trade(1).stop()
    assert [file.read_bytes() for file in state.glob("set-aside/**/*") if file.is_file()].count(
        b"not ours"
    ) == 2


@pytest.mark.parametrize("file", ["journal.sqlite", "journal.sqlite-wal"])
def test_a_journal_that_is_cut_stops_the_run_and_is_rebuilt_with_every_fill(state, file):
    with pytest.raises(InputError, match=REMEDY), Run(state) as run:
        before = run.trade(8).commit().journal.db.execute("SELECT * FROM fills").fetchall()
        halve(state / file)
        run.trade(1).commit()
    mend(state)
    assert not start(state).restated and money(state)["fills"] == before


def test_a_closed_file_that_is_cut_is_found_by_the_next_checkpoint(state):
    with Run(state) as run:
        halve(tapes(state)[0]), halve(checkpoints(state)[-1])
        run.trade(1).commit(checkpoint=True).trade(1).commit()
    assert sorted(notice.event for notice in run.notices) == ["file_lost", "file_restored"]


def test_a_touch_and_an_outside_write_are_no_alarm(state):
    with Run(state) as run:
        os.utime(tapes(state)[-1], (1, 1))
        run.journal.db.execute("CREATE INDEX mine ON fills (strategy)")
        run.trade(1).commit()
    assert not run.notices


def test_it_stops_if_another_daemon_has_taken_its_path(state):
    with pytest.raises(TickpaperError, match="another tickpaper is using"), Run(state) as run:
        state.rename(state.with_name("moved"))
        with StateFolder(state).locked():
            run.trade(1).commit()
    assert not list(state.iterdir()) and not start(state.with_name("moved")).restated
