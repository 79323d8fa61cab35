"""How the daemon stands at one moment: the source of /metrics, the status page and `tickpaper status`.

Floats are for display. The journal has the exact amounts.
"""

from msgspec import Struct


class SymbolStatus(Struct):
    symbol: str
    tradable: bool
    mid: float
    book_age_s: float | None
    lag_s: float | None  # from Bybit's stamp on the last book message to our receiving it
    resyncs: int
    feature_drift: float  # the largest one-minute mean of any normalised feature, in standard deviations
    gates: dict[str, dict[str, float]]  # each gate's `scale`, and whatever it says of its own health


class PositionStatus(Struct):
    symbol: str
    qty: float
    entry_price: float
    mark: float
    unrealised_pnl: float


class RestingSide(Struct):
    best: float
    qty: float
    orders: int


class RestingStatus(Struct):
    """The limit orders that an account has in one symbol's book."""

    symbol: str
    mid: float
    bids: RestingSide | None
    asks: RestingSide | None


class AccountStatus(Struct):
    strategy: str
    kind: str
    standing: str  # trading, paused, halted, failed or removed
    why: str
    epoch: int
    balance: float
    equity: float
    net_pnl: float
    drawdown: float  # as a share of the peak
    gross_exposure: float
    net_exposure: float
    fees: float
    funding: float
    working_orders: int
    fills: dict[str, int]
    refusals: dict[str, int]
    positions: list[PositionStatus]
    models: dict[str, dict[str, float]]  # health by symbol
    resting: list[RestingStatus] = []
    is_portfolio: bool = False


class RetrainStatus(Struct):
    strategy: str  # or "gates.NAME"
    fitting: bool
    failing: bool  # the latest fit failed
    failures: int  # since the daemon started
    model_age_s: float | None  # None until a fit has succeeded


class RecipientStatus(Struct):
    line: int  # of notify.urls_file
    problem: str  # why the latest message was not delivered

    @property
    def failing(self) -> bool:
        return bool(self.problem)


class Status(Struct):
    time_ns: int
    started_ns: int
    simulated: bool
    connections_open: int
    connections_wanted: int
    frames: int
    bad_frames: int
    disconnects: int
    rest_errors: int
    failed_reloads: int
    backlog_frames: int
    backlog_s: float
    brakes: list[str]
    free_disk_bytes: int
    configured_latency_s: float
    latency_buckets: list[tuple[float, int]]  # (upper bound in seconds, count), not cumulative
    latency_overflow: int
    latency_sum_s: float
    symbols: list[SymbolStatus]
    accounts: list[AccountStatus]
    retraining: list[RetrainStatus] = []
    recipients: list[RecipientStatus] = []
    refused_reload: str = ""  # why, until a reload succeeds
    feed_late: bool = False  # its delay has lately been above the configured latency
    plugin_seconds: dict[str, float] = {}  # spent in each strategy, "gates.NAME" and "features.NAME"

    @property
    def ready(self) -> bool:
        return any(symbol.tradable for symbol in self.symbols)
