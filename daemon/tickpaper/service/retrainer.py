"""Retraining while the daemon runs. Frames go on being handled, and the old model serves meanwhile."""

import asyncio
import os
from collections import Counter
from contextlib import closing, suppress
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Protocol

import structlog
from msgspec import structs

from tickpaper.config.schema import Config
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.events import FitFailed, NewModel
from tickpaper.retraining.messages import Files, FitRequest, History
from tickpaper.retraining.process import TrainingProcess
from tickpaper.retraining.schedule import due_ns, settings_for_fit
from tickpaper.service.background import in_background
from tickpaper.service.bus import Bus
from tickpaper.service.status import RetrainStatus
from tickpaper.settings import PluginSettings, Settings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.tape import list_segments
from tickpaper.units import HOUR, SECOND

LOOK_EVERY_S = 0.25
RETRY_NS = HOUR  # a download that failed may well work later
FITS_AT_ONCE = max(os.cpu_count() or 1, 2)

log = structlog.get_logger()


class Served(Protocol):
    """What the retrainer needs of the daemon."""

    config: Config
    engine: Engine
    bus: Bus

    async def settled(self) -> None: ...


class Retrainer:
    """Owns the fits under way. The engine's own state says what is due, so a restart forgets nothing."""

    def __init__(self, daemon: Served, folder: StateFolder) -> None:
        self._daemon = daemon
        self._folder = folder
        self._fits: dict[str, tuple[int, asyncio.Task[None]]] = {}  # each with its lineage's `since_ns`
        self._failures: Counter[str] = Counter()
        self._room = asyncio.Semaphore(FITS_AT_ONCE)

    async def run(self) -> None:
        engine = self._daemon.engine
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(LOOK_EVERY_S)
                lineages = engine.roster.retrained.lineages
                for key, (since_ns, task) in list(self._fits.items()):
                    if task.done() or key not in lineages or lineages[key].since_ns != since_ns:
                        task.cancel()
                        del self._fits[key]
                for key, plugin in engine.settings.retrained().items() if lineages else ():
                    if key not in self._fits and self._is_due(key, plugin):
                        since_ns = lineages[key].since_ns
                        self._fits[key] = (
                            since_ns,
                            tasks.create_task(self._retrain(key, settings_for_fit(engine), since_ns)),
                        )

    def status(self, now_ns: int) -> list[RetrainStatus]:
        return [
            RetrainStatus(
                key.removeprefix("strategies."),
                key in self._fits,
                lineage.failing,
                self._failures[key],
                (now_ns - lineage.served_ns) / SECOND if lineage.model else None,
            )
            for key, lineage in self._daemon.engine.roster.retrained.lineages.items()
        ]

    def _is_due(self, key: str, plugin: PluginSettings) -> bool:
        assert plugin.retrain
        lineage, now_ns = self._daemon.engine.roster.retrained.lineages[key], self._daemon.bus.now_ns()
        if self._daemon.engine.settings.universe and not self._daemon.engine.roster.members:
            return False
        if lineage.failing and now_ns >= lineage.cutoff_ns + RETRY_NS:
            return True
        # Bars can be downloaded, and books must be on the tape.
        return now_ns >= due_ns(plugin, lineage, 0 if plugin.retrain.interval else self._tape_start_ns)

    @cached_property
    def _tape_start_ns(self) -> int:
        return list_segments(self._folder.tape)[0].started_ns + SECOND

    async def _retrain(self, key: str, settings: Settings, since_ns: int) -> None:
        daemon = self._daemon
        async with self._room:
            outcome = await self._fit(key, settings, since_ns)
        if isinstance(outcome, NewModel):
            from tickpaper.serving import load_model  # a daemon with no models does without onnxruntime

            # Loaded here and held, the session is ready when the engine asks for it.
            with suppress(InputError):
                _held = await in_background(partial(load_model, self._folder.path / outcome.model))
        else:
            self._failures[key] += 1
        daemon.bus.publish(lambda time_ns: structs.replace(outcome, time_ns=time_ns))
        await daemon.settled()

    async def _fit(self, key: str, settings: Settings, since_ns: int) -> NewModel | FitFailed:
        daemon, cutoff_ns = self._daemon, self._daemon.bus.now_ns()
        await daemon.settled()  # so that the tape reaches the cutoff
        state_dir = self._folder.path.absolute()
        scratch = StateFolder(state_dir).retraining / sha256(key.encode()).hexdigest()[:16]
        source = History(daemon.config.feed.rest_url)
        request = FitRequest(key, settings, str(state_dir), source, str(scratch), cutoff_ns)
        log.info("retraining", key=key, output=str(scratch / "fit.log"))
        process = TrainingProcess(scratch / "fit.log", in_background=True)

        def fit() -> NewModel | FitFailed:
            with closing(process):
                return process.fit(request if request.retrain.interval else _from_tape(request), since_ns)

        try:
            return await in_background(fit)
        finally:
            process.kill()


def _from_tape(request: FitRequest) -> FitRequest:
    """Each file of the tape replays alone, so those before the one that the window starts in are left out."""
    segments = list_segments(StateFolder(Path(request.state_dir)).tape)
    start_ns = request.cutoff_ns - request.retrain.window_ns
    first = max(sum(segment.started_ns + SECOND <= start_ns for segment in segments) - 1, 0)
    return structs.replace(request, source=Files(tuple(str(segment.path) for segment in segments[first:])))
