"""A sweep from start to finish."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from hashlib import file_digest
from pathlib import Path

from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError, TickpaperError
from tickpaper.sweep.folder import Basis, SweepFolder
from tickpaper.sweep.outputs import write_outputs
from tickpaper.sweep.ranking import Ranking, rank
from tickpaper.sweep.schedule import Schedule, spans_by_fold
from tickpaper.sweep.tasks import Plan, Task
from tickpaper.sweep.variants import Failure, Variant
from tickpaper.workers import Workers

ProgressBar = Callable[[str, float], AbstractContextManager[Callable[[int], None] | None]]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def run_sweep(
    plan: Plan,
    inputs: Inputs,
    variants: list[Variant],
    refused: list[Failure],
    workers: AbstractContextManager[Workers],
    *,
    say: Callable[[str], None],
    warn: Callable[[str], None],
    progress_bar: ProgressBar,
) -> Ranking:
    folder = SweepFolder(plan.folder)
    instruments = _checksum(plan.instruments) if plan.instruments else None
    checksums = sorted(map(_checksum, plan.files))
    basis = Basis(checksums, instruments, plan.symbol, plan.folds, plan.train)
    with folder.opened(basis, variants, say) as trials:
        spans = spans_by_fold(plan, inputs)
        folds = [
            Task(plan, [one for one in variants if not folder.load(one.name, fold)], fold, span, trials)
            for fold, span in spans.items()
        ]
        left, total = sum(len(fold.variants) for fold in folds), len(variants) * len(folds)
        if left < total:
            say(f"Resuming: {total - left:,} of {total:,} results are already in {folder.path}.")
        schedule = Schedule(warn)
        if left:
            with workers as started, progress_bar("Sweeping", left) as advance:
                schedule.run(folds, started, advance or (lambda _: None))
        errors = schedule.errors
        failures = [
            Failure(one.strategy, one.values, errors[one.name]) for one in variants if one.name in errors
        ]
        if len(failures) == len(variants):
            kind = InputError if isinstance(schedule.last_error, InputError) else TickpaperError
            raise kind(f"no variant could run: {failures[0].error}")
        results = [
            (variant, [piece for fold in spans if (piece := folder.load(variant.name, fold))])
            for variant in variants
            if variant.name not in errors
        ]
        ranking = rank(results, [*refused, *failures], trials)
        write_outputs(ranking, folder.path)
    return ranking
