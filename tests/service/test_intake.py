import asyncio

import pytest

from tickpaper.engine.engine import Engine
from tickpaper.service.bus import Bus, ReceiveClock
from tickpaper.service.intake import INPUTS_PER_TURN, Intake

FRAME = b'{"topic":"tickers.X","ts":1,"data":{}}'


@pytest.fixture
async def idle():
    bus = Bus(ReceiveClock(0))
    intake = Intake(Engine(None), bus, False, {})
    task = asyncio.create_task(intake.run())
    await asyncio.sleep(0)

    def read(count):
        for _ in range(count):
            bus.frame(FRAME)
        bus.end_of_frames()

    yield intake, read, task
    task.cancel()


async def test_frames_are_handled_at_once_but_a_burst_lets_the_loop_have_its_turn(idle, monkeypatch):
    monkeypatch.setattr("tickpaper.service.intake.TURN_NS", 10**12)
    intake, read, _ = idle
    read(2)
    assert intake.frames == 2
    read(INPUTS_PER_TURN + 5)
    read(1)
    assert intake.frames == 2 + INPUTS_PER_TURN
    await asyncio.sleep(0.01)
    assert len(intake.take_batch(False, False).lines) == INPUTS_PER_TURN + 8


async def test_a_fault_of_the_engine_ends_the_daemon_and_nothing_more_is_handled_or_written(idle):
    intake, read, task = idle
    intake.engine.handle = lambda event: 1 / 0
    read(2)
    read(1)
    with pytest.raises(ZeroDivisionError):
        intake.take_batch(False, False)
    with pytest.RaisesGroup(ZeroDivisionError):
        await task
    assert intake.frames == 1
