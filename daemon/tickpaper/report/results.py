"""What a report says. `report --json` is these classes as they stand. Money is in USDT."""

from typing import Any, Literal

from msgspec import Struct

REPORT_FORMAT = 1
SIMULATED = "SIMULATED: these prices were made up, so the results say nothing about a real market."

Verdict = Literal["edge", "no_edge", "too_little_data"]
DecidedBy = Literal["interval", "beyond_market", "both"]
CaveatKind = Literal[
    "in_sample",
    "unknown_training",
    "unproven",
    "feed_delay",
    "owed_funding",
    "both_exits",
    "bounce",
    "missing_funding",
    "hole",
    "jump",
    "ended_early",
    "lost_history",
    "lost_ending",
]


class Interval(Struct):
    estimate: float
    low: float
    high: float


class DataNeeded(Struct):
    """How much more would give a verdict, if the strategy went on as it has."""

    more_seconds: float
    more_bets: int
    toward: Verdict


class Caveat(Struct, frozen=True):
    """A known reason why a result may be wrong. Where that can be measured, by how much the net PnL may."""

    kind: CaveatKind
    detail: str
    worse_usdt: float = 0.0
    better_usdt: float = 0.0
    largest: str = ""


class Stop(Struct, frozen=True):
    time_ns: int
    cause: Literal["daily_loss", "drawdown", "liquidation", "failure"]
    lifted_ns: int | None


class Judgement(Struct, kw_only=True):
    verdict: Verdict
    reason: str
    decided_by: DecidedBy | None  # which interval, unless a caveat, a stop or a lack of bets decided
    caveats: list[Caveat]
    stops: list[Stop]
    net_pnl: float
    interval: Interval
    beyond_market: Interval
    sharpe_interval: Interval | None
    detectable_sharpe: float | None
    independent_bets: float
    data_needed: DataNeeded | None


class Breakdown(Struct):
    """Signed parts of the net PnL."""

    mid_move: float
    delay: float
    spread: float
    depth: float
    fees: float
    funding: float
    liquidation: float
    mark_to_mid: float


class Quoting(Struct):
    """The fills of quotes. The parts from `spread_earned` to `other` sum to the net PnL."""

    fills: int
    traded: float
    horizon_s: float
    spread_earned: float
    adverse_selection: float
    inventory: float
    fees: float
    funding: float
    other: float
    most_long: float
    most_short: float


class Leg(Struct):
    net_pnl: float
    market: float
    beyond_market: float
    mean_exposure: float


class Legs(Struct):
    """A portfolio's long positions and its short ones. With `other`, they sum to the net PnL."""

    long: Leg
    short: Leg
    other: float


class Comparisons(Struct):
    holding: float
    average_exposure: float
    random_timing: Interval
    random_timings_beaten: float | None


class Drawdown(Struct):
    depth: float
    depth_pct: float
    peak_ns: int
    trough_ns: int
    recovered_ns: int | None


class Performance(Struct):
    max_drawdown: float
    max_drawdown_pct: float
    sharpe: float | None
    sortino: float | None
    return_period: Literal["hour", "day"] | None
    time_in_market: float
    mean_gross_exposure: float
    mean_net_exposure: float
    turnover_per_day: float
    drawdowns: list[Drawdown]


class Trading(Struct):
    net_pnl: float
    fills: int
    traded: float
    fees: float
    break_even_fee_bps: float | None
    round_trips: int
    win_rate: float | None
    profit_factor: float | None
    median_hold_s: float | None
    time_in_market: float


class Trip(Struct):
    """Its prices are averages. An open one is valued at the mid."""

    symbol: str
    side: Literal["long", "short"]
    opened_ns: int
    closed_ns: int | None
    entry_price: float
    exit_price: float | None
    largest_value: float
    net_pnl: float


class Trips(Struct):
    """`closed_pnl` and `open_pnl`, with the breakdown's `mark_to_mid`, sum to the net PnL."""

    closed_pnl: float
    open_pnl: float
    best: list[Trip]
    worst: list[Trip]
    latest: list[Trip]
    open: list[Trip]


class BreakEven(Struct):
    """A figure is None where no value would do, or where the run cannot tell. `advice` says which."""

    fee_bps: float | None
    latency_ms: float | None
    horizon_s: float | None
    advice: dict[str, str]


class Markout(Struct):
    horizon: str
    horizon_s: float
    count: int
    mean_bps: float
    standard_error_bps: float | None


class RestingOrders(Struct):
    placed: int
    fill_rate: float
    value_fill_rate: float
    median_wait_s: float | None


class ConfidenceBand(Struct):
    signals: int
    mean_confidence: float
    hit_rate: float
    mean_return_bps: float


class Blocked(Struct):
    signals: int
    refusals: int
    mean_return_bps: float | None
    would_have_earned: float
    after_costs: float | None


class HealthPoint(Struct):
    time_ns: int
    log_loss: float
    prior_log_loss: float


class Curves(Struct):
    """Cumulative PnL, the drawdown and the value held, thinned for drawing. Only a portfolio has legs."""

    time_ns: list[int]
    net_pnl: list[float]
    before_costs: list[float]
    holding: list[float]
    drawdown: list[float]
    most_long: list[float]
    most_short: list[float]
    market: list[float]
    long_pnl: list[float] | None = None
    short_pnl: list[float] | None = None


class Series(Struct):
    time_ns: list[int]
    price: list[float | None]  # None where a gap begins


class PriceChart(Struct):
    """One symbol's mid, thinned for drawing, and the fills that are marked on it."""

    mid: Series
    long_entries: Series
    short_entries: Series
    exits: Series
    fills: int
    fills_marked: int


class Period(Judgement, kw_only=True):
    """A strategy's whole life, or one epoch of it."""

    start_ns: int
    end_ns: int
    months: dict[str, float]
    breakdown: Breakdown
    quoting: Quoting | None
    legs: Legs | None
    comparisons: Comparisons
    performance: Performance
    trading: Trading
    symbols: dict[str, Trading]
    signals: int
    markouts: dict[str, list[Markout]]
    resting_orders: RestingOrders | None
    confidence: list[ConfidenceBand]
    blocked: dict[str, Blocked]


class Epoch(Period, kw_only=True):
    epoch: int
    cause: str


class StrategyReport(Period, kw_only=True):
    kind: str
    standing: str
    bar_interval: str
    settings: dict[str, Any]
    why_idle: list[str]
    break_even: BreakEven | None
    trips: Trips
    epochs: list[Epoch]
    health: list[HealthPoint]
    curves: Curves
    price_charts: dict[str, PriceChart]


class Gaps(Struct):
    """Stretches in which a symbol had no price: no usable book, or missing candles."""

    count: int
    total_s: float
    longest_s: float


class Incident(Struct):
    time_ns: int
    event: str
    strategy: str
    symbol: str
    detail: str


class Outages(Struct):
    gaps: dict[str, Gaps]
    counts: dict[str, int]
    latest: list[Incident]


class Report(Struct):
    format: int
    source: str
    inputs: list[str]
    simulated: bool
    start_ns: int
    end_ns: int
    thinned_until_ns: int | None
    approximate_fills: bool
    trials: int
    strategies: dict[str, StrategyReport]
    outages: Outages
