"""The work that is sent to a worker: a batch of variants to replay, or a model to train."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from msgspec import Struct, field, structs

from tickpaper.data.inputs import Inputs
from tickpaper.errors import TickpaperError, ignore
from tickpaper.replay.replay import Outcome, replay
from tickpaper.report.activity import Window
from tickpaper.report.caveats import Caveats
from tickpaper.report.records import Records
from tickpaper.report.study import tally_windows
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.outputs import replacing
from tickpaper.sweep.folder import VERSION, Piece, SweepFolder, note_trials
from tickpaper.sweep.variants import Variant, digest, in_one_engine

SLICES_PER_SPAN = 64


class Plan(Struct):
    """The input is cut into `folds + 1` spans of equal length. All but the first are out of sample."""

    files: list[Path]
    instruments: Path | None
    symbol: str | None
    folds: int
    train: str | None
    folder: Path


class Done(Struct):
    warnings: list[str]
    pieces: dict[str, Piece] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


def model_path(plan: Plan, variant: Variant, fold: int) -> Path:
    """Another version's model may be for other features, so it is not taken for this one's."""
    return SweepFolder(plan.folder).trained / f"{digest(variant.model_name, VERSION)}-{fold}.onnx"


class Task(Struct):
    """With training, `span` is the one that is traded in this fold. Without, one replay covers them all."""

    plan: Plan
    variants: list[Variant]
    fold: int
    span: tuple[int, int] | None
    trials: int

    def run(self) -> Done:
        raise NotImplementedError

    def scratch(self) -> Path:
        unfinished = SweepFolder(self.plan.folder).unfinished
        if not unfinished.is_dir():
            raise TickpaperError(
                f"a worker cannot see {self.plan.folder}; it must be on a shared file system"
            )
        return unfinished


class Training(Task):
    """Fits the model that these variants share, on all that comes before the span."""

    def run(self) -> Done:
        from tickpaper.training.past import Past  # pandas is slow to import

        plan, variant = self.plan, self.variants[0]
        assert variant.training and self.span
        past = Past(Inputs(plan.files, ignore, plan.symbol), variant.training.feed)
        only = structs.replace(variant.training, symbols=(plan.symbol,)) if plan.symbol else variant.training
        model = only.fit(past, (0, self.span[0]), self.scratch())
        with replacing(model_path(plan, variant, self.fold)) as file:
            file.write(model)
        return Done([])


class Batch(Task):
    """Variants as strategies of one engine, so that the input is decoded and featured once for all."""

    def run(self) -> Done:
        plan, done = self.plan, Done([])
        models = {variant.name: model_path(plan, variant, self.fold) for variant in self.variants}
        config = in_one_engine(self.variants, plan.train, models)
        state = Path(mkdtemp(dir=self.scratch())) / "state"
        inputs = Inputs(plan.files, done.warnings.append, plan.symbol, self.span)
        symbols = [plan.symbol] if plan.symbol else []
        variant_of = {variant.name: variant.strategy for variant in self.variants}
        outcome = replay(
            inputs, config, state, done.warnings.append, plan.instruments, symbols, variant_of=variant_of
        )
        note_trials(state, self.trials)
        run = SweepFolder(plan.folder).runs / digest(sorted(models), self.fold, VERSION)
        with Journal(StateFolder(state).journal) as journal:
            failed = "SELECT strategy, detail FROM notices WHERE event = 'strategy_failed'"
            done.errors = {name: why.rpartition("; ")[0] for name, why in journal.db.execute(failed)}
            done.pieces = self._score(journal, outcome, run.name, set(done.errors))
        shutil.rmtree(run, ignore_errors=True)  # finished once before, but never recorded
        run.parent.mkdir(exist_ok=True)
        state.rename(run)
        return done

    def _score(self, journal: Journal, outcome: Outcome, run: str, failed: set[str]) -> dict[str, Piece]:
        records, caveats = Records(journal.db), Caveats(journal.db)
        first_ns, end_ns = outcome.first_ns - 1, outcome.last_ns
        start_ns = first_ns if self.span else first_ns + (end_ns - first_ns) // (self.plan.folds + 1)
        slices = SLICES_PER_SPAN * (1 if self.span else self.plan.folds)
        variants = [variant for variant in self.variants if variant.name not in failed]
        windows = [
            Window(variant.name, *ends, variant.settings.notional)
            for variant in variants
            for ends in ((first_ns, start_ns), (start_ns, end_ns))
        ]
        tallies, pieces = tally_windows(records, windows, end_ns), {}
        for variant, first, rest in zip(variants, tallies[::2], tallies[1::2], strict=True):
            edges = np.linspace(0, len(rest.grid) - 1, slices + 1).round().astype(int)
            pieces[variant.name] = Piece(
                run,
                start_ns,
                end_ns,
                None if self.span else first.net_pnl,
                np.diff(rest.net[edges]).tolist(),
                rest.trading().round_trips,
                rest.evidence(),
                outcome.approximate,
                caveats.of(rest.window),
                records.stops.of(variant.name),
                bool(journal.facts().get("simulated")),
                VERSION,
            )
        return pieces
