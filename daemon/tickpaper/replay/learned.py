"""What a strategy learned in a run or a replay, from the latest checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from tickpaper.errors import InputError
from tickpaper.storage.checkpoints import list_checkpoints, read_checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.recovery import engine_at
from tickpaper.validation import suggest


@runtime_checkable
class Learner(Protocol):
    """A strategy with these two works with `tickpaper weights`. What they return is written as JSON."""

    def export_weights(self) -> object: ...

    def export_warm_start(self, by_symbol: Mapping[str, Any], span: tuple[int, int]) -> object: ...


class Learned(NamedTuple):
    strategy: str
    by_symbol: dict[str, Learner]
    span: tuple[int, int]


def choose(names: Mapping[str, object], asked: str | None, option: str) -> str:
    if asked is None and len(names) > 1:
        raise InputError(f"there are several to export; choose with {option}: {', '.join(names)}")
    if asked is not None and asked not in names:
        raise InputError(f"{option} {asked} has no weights to export; {suggest(asked, names)}")
    return asked or next(iter(names))


def read_learned(state_dir: Path, strategy: str | None) -> Learned:
    folder = StateFolder(state_dir)
    with Journal(folder.journal) as journal:
        started = dict(journal.db.execute("SELECT strategy, min(time_ns) FROM epochs GROUP BY strategy"))
        if not (checkpoints := list_checkpoints(folder.checkpoints)):
            raise InputError(f"{state_dir} has no checkpoint yet; wait for one, or stop the daemon")
        engine = engine_at(folder, read_checkpoint(checkpoints[max(checkpoints)], journal))
    learners: dict[str, dict[str, Learner]] = {}
    for name, runner in engine.runners.items():
        for symbol, trader in sorted(runner.traders.items()):
            if isinstance(trader.guard.plugin, Learner):
                learners.setdefault(name, {})[symbol] = trader.guard.plugin
    if not learners:
        raise InputError(f"no strategy in {state_dir} learns weights, as online_softmax does")
    name = choose(learners, strategy, "--strategy")
    return Learned(name, learners[name], (started[name], engine.clock.now_ns))
