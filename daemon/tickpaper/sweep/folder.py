"""What lies where in a sweep's folder. Each finished piece is saved at once, so a sweep can resume."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field, structs

from tickpaper.errors import InputError
from tickpaper.report.results import Caveat, Stop
from tickpaper.report.verdict import Evidence
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.outputs import replacing
from tickpaper.sweep.variants import Variant

SWEEP_FORMAT = 1
VERSION = version("tickpaper")

Stored = TypeVar("Stored", bound=Struct)


class Basis(Struct):
    """What all results in one folder have in common."""

    inputs: list[str]  # SHA-256 of each file
    instruments: str | None
    symbol: str | None
    folds: int
    train: str | None


class Manifest(Struct):
    format: int
    basis: Basis
    tried: list[str]  # every variant ever begun here, since dropping the losers does not undo the search
    version: str = ""  # of tickpaper; 0.1.0 has it in the basis


class _Versioned(Struct):
    format: int


class _Named(Struct):
    name: str
    strategy: str
    values: dict[str, Any]


class _Results(Struct):
    variants: list[_Named]


class Piece(Struct):
    """One variant after the first span: in one span if it is trained for each, else in all of them."""

    run: str
    start_ns: int
    end_ns: int
    first_span_pnl: float | None
    slices: list[float]
    round_trips: int
    evidence: Evidence
    approximate_fills: bool
    caveats: list[Caveat] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)  # in any span, the first included
    simulated: bool = False
    version: str = ""  # of tickpaper, which 0.1.0 did not write


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.manifest = self.path / "sweep.json"
        self.results = self.path / "results.json"
        self.runs = self.path / "runs"
        self.trained = self.path / "trained"
        self.unfinished = self.path / "unfinished"

    @contextmanager
    def opened(self, basis: Basis, variants: Sequence[Variant], say: Callable[[str], None]) -> Iterator[int]:
        """Yields how many variants have been tried here, these included."""
        if (
            self.path.exists()
            and not self.manifest.exists()
            and (self.path.is_file() or any(self.path.iterdir()))
        ):
            raise InputError(f"{self.path} exists and is not a sweep's folder; name a new one with -o")
        with StateFolder(self.path).locked():
            before, made_by = self._tried(basis)
            kept = set(before)
            if before and made_by != VERSION:
                say(
                    "Another version began this sweep, so its variants are replayed again. Its runs are kept."
                )
                kept -= self._old_names(variants)
            tried = sorted(kept | {variant.name for variant in variants})
            write_json(self.manifest, Manifest(SWEEP_FORMAT, basis, tried, VERSION))
            for run in self.runs.glob("*") if tried != before else ():
                note_trials(run, len(tried))
            self.unfinished.mkdir(exist_ok=True)
            try:
                yield len(tried)
            finally:
                shutil.rmtree(self.unfinished, ignore_errors=True)

    def load(self, variant: str, fold: int) -> Piece | None:
        """Another version's fills and verdicts are not this one's, so its results are replayed again."""
        path = self._piece(variant, fold)
        piece = _read_json(path, Piece) if path.exists() else None
        return piece if piece and piece.version == VERSION else None

    def save(self, variant: str, fold: int, piece: Piece) -> None:
        write_json(self._piece(variant, fold), piece)

    def _piece(self, variant: str, fold: int) -> Path:
        return self.path / "pieces" / f"{variant}.{fold}.json"

    def _old_names(self, variants: Sequence[Variant]) -> set[str]:
        """A name follows from all the settings, so a new key or default changes it. It is still one trial."""
        encode = partial(msgspec.json.encode, order="sorted")
        again = {encode([variant.strategy, variant.values]) for variant in variants}
        ranked = _read_json(self.results, _Results).variants if self.results.exists() else []
        return {old.name for old in ranked if encode([old.strategy, old.values]) in again}

    def _tried(self, basis: Basis) -> tuple[list[str], str]:
        """The variants begun here so far, and the version that did so last."""
        if not self.manifest.exists():
            return [], VERSION
        if (found := _read_json(self.manifest, _Versioned).format) > SWEEP_FORMAT:
            raise NewerFormatError(self.manifest, found, SWEEP_FORMAT)
        manifest = _read_json(self.manifest, Manifest)
        changed = [
            key for key, value in structs.asdict(basis).items() if getattr(manifest.basis, key) != value
        ]
        if changed and any(self.path.glob("*/*.*")):
            differs = " and ".join(changed).replace("_", " ")
            raise InputError(
                f"{self.path} holds a sweep that differs in its {differs}; name a new one with -o"
            )
        return [] if changed else manifest.tried, manifest.version


def note_trials(run: Path, trials: int) -> None:
    """So that a report on this run allows for the whole search."""
    with Journal(StateFolder(run).journal, writable=True) as journal:
        journal.set_facts(trials=trials)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def _read_json(path: Path, stored: type[Stored]) -> Stored:
    try:
        return msgspec.json.decode(path.read_bytes(), type=stored)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); delete it, and sweep again") from None
