"""Everything the engine reports. Each class is a table of the journal, and rows are only ever added."""

from collections.abc import Iterator
from decimal import Decimal
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from tickpaper.units import iso_time

WARMING_UP = "warming up"  # the reason of a bar strategy's signals until it has its bars

QUOTES = "quotes"  # the reason of the signal that marks where a strategy began to quote

Level = Literal["info", "warning", "error"]
Liquidity = Literal["maker", "taker"]


class Row(Struct, frozen=True, gc=False):
    table: ClassVar[str]
    time_ns: int


class SignalRow(Row, frozen=True):
    """A signal as the strategy gave it, then what the gates, the sizer and the limits made of it."""

    table = "signals"
    strategy: str
    symbol: str
    exposure: float
    confidence: float
    reason: str
    stop_price: float | None
    take_profit_price: float | None
    trailing_distance: float | None
    expires_after_s: float | None
    mid: float
    gate_scale: float
    target_qty: Decimal
    held_back_by: str
    epoch: int


class SignalBlock(Row, frozen=True):
    """Many rows of signals, most of which repeat an earlier one at another time and mid."""

    table = "signals"
    signals: list[SignalRow]
    numbers: list[int]  # for each row, which of those it is
    times: list[int]
    mids: list[float]

    def rows(self) -> Iterator[SignalRow]:
        for number, time_ns, mid in zip(self.numbers, self.times, self.mids, strict=True):
            yield replace(self.signals[number], time_ns=time_ns, mid=mid)


class OrderRow(Row, frozen=True):
    table = "orders"
    strategy: str
    order_id: str
    symbol: str
    side: str
    type: str
    qty: Decimal
    price: Decimal | None
    trigger_price: Decimal | None
    time_in_force: str
    reduce_only: int
    purpose: str
    mid: float
    epoch: int


class OrderUpdateRow(Row, frozen=True):
    table = "order_updates"
    strategy: str
    order_id: str
    status: str
    qty: Decimal
    price: Decimal | None
    trigger_price: Decimal | None
    filled_qty: Decimal
    reason: str


class Fill(Row, frozen=True):
    """One price level of an order. `bid` and `ask` are the book's best prices at that moment."""

    table = "fills"
    strategy: str
    symbol: str
    order_id: str
    side: Literal["buy", "sell"]
    price: Decimal
    qty: Decimal
    fee: Decimal
    liquidity: Liquidity
    realised_pnl: Decimal
    position: Decimal
    purpose: str
    bid: float
    ask: float
    epoch: int


LedgerKind = Literal["pnl", "fee", "funding", "liquidation", "reset"]


class LedgerRow(Row, frozen=True):
    table = "ledger"
    strategy: str
    symbol: str
    kind: LedgerKind
    amount: Decimal
    balance: Decimal
    reference: str
    epoch: int


class EquityRow(Row, frozen=True):
    table = "equity"
    strategy: str
    balance: Decimal
    unrealised_pnl: Decimal
    equity: Decimal
    gross_exposure: Decimal
    net_exposure: Decimal
    epoch: int


class RefusalRow(Row, frozen=True):
    table = "refusals"
    strategy: str
    symbol: str
    cause: str
    detail: str
    epoch: int


class EpochRow(Row, frozen=True):
    """The start of a stretch in which a strategy's settings stay the same."""

    table = "epochs"
    strategy: str
    epoch: int
    cause: str
    equity: Decimal
    settings: str


class MidsRow(Row, frozen=True):
    """Each change of a symbol's mid since its last row, so that a report can price any moment.

    `points` holds little-endian pairs of int64 time and float64 mid. NaN: no usable book from then on.
    """

    table = "mids"
    symbol: str
    points: bytes


class SettlementRow(Row, frozen=True):
    """A symbol's funding fell due, whether or not anyone held it."""

    table = "settlements"
    symbol: str
    rate: float
    mark: float


class HealthRow(Row, frozen=True):
    """What a strategy says of its model in one symbol, as a JSON object of numbers. One a minute at most."""

    table = "health"
    strategy: str
    symbol: str
    figures: str
    epoch: int


class ModelRow(Row, frozen=True):
    """A retrained model began to serve. For a gate's, `strategy` is "gates.NAME"."""

    table = "models"
    strategy: str
    sha256: str
    trained_from_ns: int
    trained_until_ns: int


DoubtKind = Literal[
    "both_exits", "bounce", "missing_funding", "hole", "jump", "ended_early", "lost_history", "lost_ending"
]


class DoubtRow(Row, frozen=True):
    """Where the data cannot tell: the net PnL could be this much lower, or this much higher."""

    table = "doubts"
    strategy: str
    symbol: str
    kind: DoubtKind
    worse_usdt: float
    better_usdt: float
    detail: str
    epoch: int


class Notice(Row, frozen=True):
    """Something an operator should hear of: a gap, a halt, a failed strategy."""

    table = "notices"
    level: Level
    event: str
    strategy: str
    symbol: str
    detail: str

    def describe(self) -> str:
        subject = " ".join(filter(None, (iso_time(self.time_ns), self.strategy, self.symbol)))
        return f"{subject} {self.event}: {self.detail}"


class AccountSummary(Struct, frozen=True):
    """Where an account stands, replaced as it changes. Fees are positive when paid, funding when received."""

    strategy: str
    kind: str
    standing: str
    starting_balance: Decimal
    balance: Decimal
    equity: Decimal
    net_pnl: Decimal
    realised_pnl: Decimal
    unrealised_pnl: Decimal
    fees: Decimal
    funding: Decimal
    fills: int
    valued_at: str  # "mark", or "mid" where the feed has no mark
    bar_interval: str  # "" unless it is a bar strategy
    epoch: int
    state: str  # all of the account as JSON, for recovery


ROW_TYPES: tuple[type[Row], ...] = (
    SignalRow,
    OrderRow,
    OrderUpdateRow,
    Fill,
    LedgerRow,
    EquityRow,
    RefusalRow,
    EpochRow,
    MidsRow,
    HealthRow,
    ModelRow,
    DoubtRow,
    SettlementRow,
    Notice,
)
