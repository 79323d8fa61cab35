"""Has the verdicts worked out now and then, by a process that takes only spare time."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import structlog
from msgspec import structs

from tickpaper.errors import TickpaperError
from tickpaper.retraining.process import ONE_THREAD
from tickpaper.service.background import in_background
from tickpaper.service.board import Board
from tickpaper.service.kept import keep, read_kept
from tickpaper.service.verdicts import Look, Sheet
from tickpaper.storage.folder import StateFolder

FIRST_LOOK_S = 20.0
LOOK_EVERY_S = 60.0
REST_PER_WORK = 19  # so however long the run, it works for a twentieth of the time
MAX_LOOK_S = 900.0  # SQLite cannot recycle its log while a reader is at work

log = structlog.get_logger()


class Judge:
    """Owns the board's verdicts. They are kept on disk, so that a restart begins with the last ones."""

    def __init__(self, folder: StateFolder, board: Board) -> None:
        self._board = board
        self._journal = folder.journal
        self._path = folder.path / "verdicts" / "latest.json"
        board.verdicts = read_kept(self._path, Sheet) or Sheet()

    async def run(self) -> None:
        await asyncio.sleep(FIRST_LOOK_S)
        while True:
            began = time.monotonic()
            await self.look()
            await asyncio.sleep(max(LOOK_EVERY_S, REST_PER_WORK * (time.monotonic() - began)))

    async def look(self) -> None:
        try:
            sheet = self._board.verdicts.after(await _look_at(self._journal))
            await asyncio.to_thread(keep, self._path, sheet)
        except (TickpaperError, OSError, msgspec.DecodeError) as error:
            log.warning("cannot_judge", reason=str(error), effect="the last verdicts stand")
            sheet = structs.replace(self._board.verdicts, problem=str(error))
        self._board.verdicts = sheet


async def _look_at(journal: Path) -> Look:
    # The worker ends when this pipe closes, so neither a stop nor a kill leaves it behind.
    lifeline, held = os.pipe()
    command = [sys.executable, "-P", "-m", f"{__package__}.judge_worker", str(journal)]

    def run() -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(
            command,
            stdin=lifeline,
            capture_output=True,
            timeout=MAX_LOOK_S,
            env=os.environ | ONE_THREAD,
            process_group=0,
        )

    try:
        ended = await in_background(run)
    except subprocess.TimeoutExpired:
        raise TickpaperError(f"it took more than {MAX_LOOK_S / 60:g} minutes") from None
    finally:
        os.close(held)
        os.close(lifeline)
    if ended.returncode:
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise TickpaperError(last_words or f"its process ended with status {ended.returncode}")
    return msgspec.json.decode(ended.stdout, type=Look)
