"""Each check runs the plug-in again in a way that must not matter, and compares what it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tickpaper.config.in_memory import config_from
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.conformance.markets import NAME, Scene, scenes_for
from tickpaper.conformance.trial import Answer, Trial
from tickpaper.errors import InputError
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.guarded_load import guarded_load
from tickpaper.plugins.inputs import Source, sources_of
from tickpaper.plugins.inspection import idle_hooks, undeclared_columns
from tickpaper.plugins.loading import PluginLoader, find_class, installed, split_file_kind
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.settings import PluginSettings
from tickpaper.units import iso_time

RESTORES = 7
MENDS = {
    "runs": "",
    "deterministic": "use no clock, no unseeded randomness, and no global or class variable that changes",
    "no look-ahead": "use only what hooks are given, and files named in Params and read in setup",
    "symbols apart": "keep nothing in a global or class variable",
    "save and restore": "keep all that changes in State, in plain types or numpy arrays",
}


@dataclass(frozen=True)
class Conformance:
    """`failures` is by check."""

    answers: int
    failures: dict[str, str]

    def __bool__(self) -> bool:
        return not self.failures


def check(kind: str | type[Plugin], /, **params: Any) -> Conformance:
    """`kind` is a class, or a kind as in a config. In a test: `assert check(MyStrategy, window=20)`."""
    section = "gates" if _is_gate(kind) else "strategies"
    with config_from({section: {NAME: {**params, "kind": kind}}}) as config:
        return check_settings(
            Gate if section == "gates" else Strategy, getattr(config.settings, section)[NAME]
        )


def _is_gate(kind: str | type[Plugin]) -> bool:
    if isinstance(kind, type):
        return issubclass(kind, Gate)
    try:
        return bool(find_class(kind, Gate, Path())) if split_file_kind(kind) else kind in installed(Gate)
    except InputError:
        return False


@interrupting_hangs()
def check_settings(base: type[Plugin], settings: PluginSettings) -> Conformance:
    """For a strategy or gate of a loaded config."""
    answers, failures = 0, dict[str, str]()
    plugin = guarded_load(NAME, PluginLoader(Path()).create, base, settings, TRIAL_INSTRUMENT)
    if columns := undeclared_columns(plugin):
        failures["declares"] = (
            f"it reads {', '.join(columns)}, which is NaN unless its BarNeed lists it in `columns`"
        )
    if idle := idle_hooks(plugin):
        failures["hooks"] = f"a hook will never be called: {idle[0]}"
    for scene in scenes_for(plugin, getattr(settings, "symbols", None), _sources(settings)):
        first = Trial(base, settings, scene).run()
        answers += len(first.answers)
        if first.faults:
            return Conformance(answers, {"runs": first.faults[0]})
        for name, problem in _problems(base, settings, scene, first.answers):
            if problem:
                failures.setdefault(name, f"{problem}; {MENDS[name]}")
    if not answers and not failures:
        mend = (
            "give it `example_messages`"
            if plugin.defines("on_message")
            else "try settings with which it does"
        )
        failures["answers"] = f"it gave no signal on the generated market, so nothing was checked; {mend}"
    return Conformance(answers, failures)


def _sources(settings: PluginSettings) -> list[Source]:
    wanted = getattr(settings, "model_inputs", None)
    return sources_of(wanted) if wanted else []


def _problems(
    base: type[Plugin], settings: PluginSettings, scene: Scene, wanted: list[Answer]
) -> Iterator[tuple[str, str | None]]:
    def again(**how: Any) -> Trial:
        return Trial(base, settings, scene).run(**how)

    second = again()
    # The first run may import and compile. By the second, a hook has no reason to open anything.
    if second.reached:
        yield "no look-ahead", f"a hook goes outside the engine ({' '.join(map(str, second.reached[0]))})"
    if problem := _difference(second, wanted):
        yield "deterministic", problem
        return  # every other comparison would fail for the same reason

    count = len(scene.events)
    cut_short = again(end=count * 2 // 3)
    end_ns = scene.events[count * 2 // 3].time_ns
    cut_short.answers = [answer for answer in cut_short.answers if answer.time_ns < end_ns]
    yield "no look-ahead", _difference(cut_short, [answer for answer in wanted if answer.time_ns < end_ns])
    if not getattr(settings, "is_portfolio", False):
        last = scene.instruments[-1].symbol
        own = [answer for answer in wanted if answer.symbol == last]
        alone = again(symbols=(last, *{source.symbol for source in _sources(settings) if source.symbol}))
        alone.answers = [answer for answer in alone.answers if answer.symbol == last]
        yield "symbols apart", _difference(alone, own)
    moments = {count * step // (RESTORES + 1) + step for step in range(1, RESTORES + 1)}
    yield "save and restore", _difference(again(restore_at=moments), wanted)


def _difference(trial: Trial, wanted: Sequence[Answer]) -> str | None:
    def told(answer: Answer | None) -> str:
        return f"{answer.text} in {answer.symbol} at {iso_time(answer.time_ns)}" if answer else "nothing more"

    if trial.faults:
        return trial.faults[0]
    for first, second in zip_longest(wanted, trial.answers):
        if first != second:
            return f"one run gave {told(first)}, and another {told(second)}"
    return None
