"""Retraining in a replay: time stands still while a model is fitted on what has been seen so far."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from tempfile import TemporaryDirectory

from msgspec import structs

from tickpaper.data.inputs import Inputs
from tickpaper.engine.engine import Engine
from tickpaper.events import Event, FitFailed, NewModel, Started
from tickpaper.retraining.messages import Files, FitRequest
from tickpaper.retraining.process import TrainingProcess
from tickpaper.retraining.schedule import due_ns, settings_for_fit
from tickpaper.storage.folder import StateFolder

Fits = list[NewModel | FitFailed]


def with_new_fits(
    stream: Iterator[Event], engine: Engine, inputs: Inputs, folder: StateFolder, made: Fits
) -> Iterator[Event]:
    """Each fit is added to `made`, and goes in ahead of the first event after its cutoff.

    It takes that event's time, so that other strategies see the clock move just as they would without it.
    """
    settings, lineages, start_ns = engine.settings, engine.roster.retrained.lineages, inputs.first_ns
    source = Files(tuple(str(file.absolute()) for file in inputs.files), inputs.symbol)
    state_dir, plugins = str(folder.path.absolute()), settings.retrained()
    next_ns = 0
    with TemporaryDirectory() as scratch, closing(TrainingProcess()) as process:
        for event in stream:
            if event.time_ns > next_ns and type(event) is not Started:
                for key, plugin in plugins.items():
                    assert plugin.retrain
                    if (late_ns := event.time_ns - 1 - due_ns(plugin, lineages[key], start_ns)) >= 0:
                        cutoff_ns = event.time_ns - 1 - late_ns % plugin.retrain.every_ns
                        request = FitRequest(
                            key, settings_for_fit(engine), state_dir, source, scratch, cutoff_ns
                        )
                        outcome = process.fit(request, lineages[key].since_ns)
                        made.append(structs.replace(outcome, time_ns=event.time_ns))
                        yield made[-1]
                next_ns = min(due_ns(plugin, lineages[key], start_ns) for key, plugin in plugins.items())
            yield event


def with_known_fits(stream: Iterator[Event], fits: Fits) -> Iterator[Event]:
    """Puts them back where `with_new_fits` put them."""
    left = deque(fits)
    for event in stream:
        while left and left[0].time_ns <= event.time_ns and type(event) is not Started:
            yield left.popleft()
        yield event
