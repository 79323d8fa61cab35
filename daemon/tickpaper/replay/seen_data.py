"""Whether a replayed model may have seen the data before. These go in the journal, so that a report knows."""

from collections.abc import Iterator

from tickpaper.engine.runner import StrategyRunner
from tickpaper.replay.run import Run
from tickpaper.rows import Notice
from tickpaper.units import SECOND, iso_time


def seen_data_notices(run: Run) -> Iterator[Notice]:
    for runner in run.engine.runners.values():
        for event, detail in _findings(run, runner) if runner.traders else ():
            yield Notice(run.engine.clock.now_ns, "warning", event, runner.name, "", detail)


def _findings(run: Run, runner: StrategyRunner) -> Iterator[tuple[str, str]]:
    own_key, until = f"strategies.{runner.name}", runner.settings.trained_until
    if (
        until
        and not runner.settings.awaits_model
        and run.first_ns < (until_ns := int(until.timestamp()) * SECOND)
    ):
        stated = f"{own_key}.trained_until ({iso_time(until_ns)})"
        yield "in_sample", f"the input begins before {stated}, so its result flatters it"
    if caveat := getattr(run.plugins[own_key], "caveat", ""):
        yield "unproven", str(caveat)
    for key in [own_key, *(f"gates.{gate}" for gate in runner.settings.gates)]:
        span = run.plugins[key].trained_on
        if span and span[0] <= run.replaced_ns(key) and run.first_ns <= span[1]:
            dates = f"{iso_time(span[0])} to {iso_time(span[1])}"
            yield (
                "in_sample",
                f"the input overlaps the training span of {key} ({dates}), so its result flatters it",
            )
        elif not span and not until and (file := run.loaded_files[key]):
            mend = f"set {own_key}.trained_until to when its data ended"
            yield "unknown_training", f"{key} loads {file}, which may have been fitted to this input; {mend}"
