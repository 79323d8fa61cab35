"""Shares out what is left of a sweep, saves each result as it comes, and narrows a failure to its variant."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import pairwise

from tickpaper.data.inputs import Inputs
from tickpaper.errors import TickpaperError
from tickpaper.sweep.folder import SweepFolder
from tickpaper.sweep.tasks import Batch, Done, Plan, Task, Training, model_path
from tickpaper.sweep.variants import Variant, digest
from tickpaper.workers import Workers

LARGEST_BATCH = 20  # more would share little more, and an interruption would cost more

Spans = dict[int, tuple[int, int] | None]


def spans_by_fold(plan: Plan, inputs: Inputs) -> Spans:
    if not plan.train:
        return {0: None}
    from tickpaper.training.past import time_range

    first_ns, last_ns = time_range(inputs)
    cuts = [first_ns + (last_ns + 1 - first_ns) * n // (plan.folds + 1) for n in range(1, plan.folds + 2)]
    return dict(enumerate(pairwise(cuts), 1))


def _grouped(variants: Iterable[Variant], shared: Callable[[Variant], object]) -> Iterable[list[Variant]]:
    groups = defaultdict(list)
    for variant in variants:
        groups[digest(shared(variant))].append(variant)
    return groups.values()


class Schedule:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.errors: dict[str, str] = {}
        self.last_error: BaseException | None = None
        self._warn = warn
        self._running: dict[Future[Done], Task] = {}
        self._warned: set[str] = set()

    def run(self, folds: list[Task], workers: Workers, advance: Callable[[int], None]) -> None:
        """Each of `folds` holds the variants that still lack that fold's piece."""
        self._workers, self._advance = workers, advance
        share = math.ceil(sum(len(fold.variants) for fold in folds) / workers.size)
        self._batch_size = min(share, LARGEST_BATCH)
        for fold in folds:
            ready = []
            for variants in _grouped(fold.variants, lambda variant: variant.model_name):
                if fold.plan.train and not model_path(fold.plan, variants[0], fold.fold).exists():
                    self._submit(Training, fold, variants)
                else:
                    ready += variants
            self._submit_batches(fold, ready)
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                task = self._running.pop(future)
                if future.cancelled():
                    raise TickpaperError("the cluster dropped the sweep; run it again to resume")
                if error := future.exception():
                    self._on_error(task, error)
                else:
                    self._on_done(task, future.result())

    def _submit(self, kind: type[Task], like: Task, variants: list[Variant]) -> None:
        task = kind(like.plan, variants, like.fold, like.span, like.trials)
        self._running[self._workers.submit(task)] = task

    def _submit_batches(self, like: Task, variants: list[Variant]) -> None:
        for group in _grouped(variants, lambda variant: variant.feed):
            batches = math.ceil(len(group) / self._batch_size)
            for index in range(batches):
                self._submit(Batch, like, group[index::batches])

    def _on_done(self, task: Task, done: Done) -> None:
        if isinstance(task, Training):
            return self._submit_batches(task, task.variants)
        for name, piece in done.pieces.items():
            SweepFolder(task.plan.folder).save(name, task.fold, piece)
        for warning in done.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._warn(warning)
        self.errors |= done.errors
        return self._advance(len(task.variants))

    def _on_error(self, task: Task, error: BaseException) -> None:
        message = str(error) if isinstance(error, TickpaperError) else f"{type(error).__name__}: {error}"
        if message.startswith(tuple(map(str, task.plan.files))):
            raise error  # a fault in the input would only fail every variant in turn
        if isinstance(task, Batch) and (half := len(task.variants) // 2):
            self._submit(Batch, task, task.variants[:half])
            self._submit(Batch, task, task.variants[half:])
        else:
            where = f"training for span {task.fold + 1}: " if isinstance(task, Training) else ""
            self.errors |= {variant.name: where + message for variant in task.variants}
            self.last_error = error
            self._advance(len(task.variants))
