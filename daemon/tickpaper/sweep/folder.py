"""What lies where in a sweep's folder. Each finished piece is saved at once, so a sweep can resume."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field, structs

from tickpaper.errors import InputError
from tickpaper.report.results import Caveat
from tickpaper.report.verdict import Evidence
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.outputs import replacing

SWEEP_FORMAT = 1

Stored = TypeVar("Stored", bound=Struct)


class Basis(Struct):
    """What all results in one folder have in common."""

    inputs: list[str]  # SHA-256 of each file
    instruments: str | None
    symbol: str | None
    folds: int
    train: str | None
    tickpaper_version: str


class Manifest(Struct):
    format: int
    basis: Basis
    tried: list[str]  # every variant ever begun here, since dropping the losers does not undo the search


class _Versioned(Struct):
    format: int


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


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.manifest = self.path / "sweep.json"
        self.runs = self.path / "runs"
        self.trained = self.path / "trained"
        self.unfinished = self.path / "unfinished"

    @contextmanager
    def opened(self, basis: Basis, variants: Iterable[str]) -> Iterator[int]:
        """Yields how many variants have been tried here, these included."""
        if (
            self.path.exists()
            and not self.manifest.exists()
            and (self.path.is_file() or any(self.path.iterdir()))
        ):
            raise InputError(f"{self.path} exists and is not a sweep's folder; name a new one with -o")
        with StateFolder(self.path).locked():
            before = self._tried(basis)
            tried = sorted({*before, *variants})
            write_json(self.manifest, Manifest(SWEEP_FORMAT, basis, tried))
            for run in self.runs.glob("*") if tried != before else ():
                note_trials(run, len(tried))
            self.unfinished.mkdir(exist_ok=True)
            try:
                yield len(tried)
            finally:
                shutil.rmtree(self.unfinished, ignore_errors=True)

    def load(self, variant: str, fold: int) -> Piece | None:
        path = self._piece(variant, fold)
        return _read_json(path, Piece) if path.exists() else None

    def save(self, variant: str, fold: int, piece: Piece) -> None:
        write_json(self._piece(variant, fold), piece)

    def _piece(self, variant: str, fold: int) -> Path:
        return self.path / "pieces" / f"{variant}.{fold}.json"

    def _tried(self, basis: Basis) -> list[str]:
        if not self.manifest.exists():
            return []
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
        return [] if changed else manifest.tried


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
