"""What a comparison says. `compare --json` is these classes as they stand. Differences are B's less A's."""

from typing import Any, Literal

from msgspec import Struct

from tickpaper.report.results import Caveat, Interval, Stop

COMPARISON_FORMAT = 1

StageName = Literal["signals", "fills", "costs"]
Leader = Literal["a", "b", "same", "unknown"]


class Stage(Struct):
    """`pnl` is this stage's part of the difference. The three parts sum to it."""

    differs: bool
    pnl: float
    first_ns: int | None
    detail: str


class Outcome(Struct):
    """Of one run, in the time that the two share."""

    net_pnl: float
    fills: int
    fees: float
    funding: float
    caveats: list[Caveat]
    stops: list[Stop]


class BothCurves(Struct):
    time_ns: list[int]
    a: list[float]
    b: list[float]


class Shared(Struct):
    """What is measured over the time that both strategies ran."""

    start_ns: int
    end_ns: int
    a: Outcome
    b: Outcome
    difference: Interval
    independent_bets: float
    ahead: Leader
    parts_at: StageName | None  # the first stage that differs; the later ones follow from it
    stages: dict[StageName, Stage]
    curves: BothCurves


class Setting(Struct):
    """None where a run lacks the key."""

    a: Any
    b: Any


class Pair(Struct):
    a: str
    b: str
    settings: dict[str, Setting]  # those that differ
    notes: list[str]
    shared: Shared | None


class Run(Struct):
    folder: str
    source: str
    inputs: list[str]
    simulated: bool
    approximate_fills: bool
    unpaired: list[str]


class Comparison(Struct):
    format: int
    a: Run
    b: Run
    trials: int
    pairs: list[Pair]
