"""Verdicts from the daemon's own low-priority process."""

import asyncio
import os
import shutil
from pathlib import Path

import psutil
import pytest

from service.made_up import look, status
from service.rig import until
from tickpaper.report.build import build_report
from tickpaper.service import judge
from tickpaper.service.board import Board
from tickpaper.service.verdicts import Sheet
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal

STORED = Path(__file__).parents[1] / "stored" / "v2"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(STORED / "journal.sqlite", tmp_path)
    return StateFolder(tmp_path)


async def test_its_verdicts_are_the_reports_and_a_restart_begins_with_them(folder):
    await judge.Judge(folder, Board(status(0))).look()
    judge.Judge(folder, board := Board(status(0)))
    with Journal(folder.journal) as journal:
        report = build_report(journal)
    assert report.strategies and board.verdicts.trials == report.trials
    assert board.verdicts.strategies.keys() == report.strategies.keys()
    for name, expected in report.strategies.items():
        found = board.verdicts.strategies[name].finding
        assert (found.verdict, found.reason) == (expected.verdict, expected.reason)
        assert (found.low, found.high) == pytest.approx((expected.interval.low, expected.interval.high))


async def test_a_look_that_takes_too_long_leaves_the_last_verdicts_with_the_cause(folder, monkeypatch):
    monkeypatch.setattr(judge, "MAX_LOOK_S", 0.006)
    hurried = judge.Judge(folder, board := Board(status(0)))
    board.verdicts = Sheet().after(look(5, "edge"))
    await hurried.look()
    assert board.verdicts.time_ns == 5 and board.verdicts.problem.startswith("it took more than")


async def test_its_process_has_a_low_priority_and_ends_with_the_daemon(folder):
    def workers():
        return [each for each in psutil.Process().children() if str(folder.journal) in each.cmdline()]

    looking = asyncio.create_task(judge.Judge(folder, Board(status(0))).look())
    while not [
        each for each in workers() if each.nice() == min(os.nice(0) + 10, 19) and each.num_threads() > 1
    ]:
        assert not looking.done()
        await asyncio.sleep(0.02)
    (worker,) = workers()
    looking.cancel()
    cpu_s = sum(worker.cpu_times()[:2])
    before_s = sum(os.times()[2:4])
    await asyncio.to_thread(until, lambda: not worker.is_running())
    assert sum(os.times()[2:4]) - before_s < cpu_s + 0.5  # a whole look takes over a second more
