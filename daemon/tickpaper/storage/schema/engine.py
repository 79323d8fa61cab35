"""What a checkpoint holds, and the journal of each account. No field has a default, so none can be lost."""

from decimal import Decimal
from typing import Literal, TypeVar

import msgspec

from tickpaper.instruments import Instrument
from tickpaper.records import Record
from tickpaper.settings import Settings, Terms

Shape = TypeVar("Shape")


def recast(value: object, shape: type[Shape]) -> Shape:
    """A running class's state as its stored record, or the reverse. Fields are matched by name."""
    return msgspec.convert(value, shape, from_attributes=True)


class Cache(Record, frozen=True):
    """What the feed can supply again. It is used only by code whose `version` is the same."""

    version: str
    content: bytes


class StoredPlugin(Record, frozen=True):
    version: int
    content: bytes


# Money and halts


class StoredPosition(Record, frozen=True):
    qty: Decimal
    cost: Decimal


class StoredOwedFunding(Record, frozen=True):
    symbol: str
    after_ms: int
    until_ms: int
    qty: Decimal


class StoredAccount(Record, frozen=True):
    starting_balance: Decimal
    balance: Decimal
    peak_equity: Decimal
    day_start_equity: Decimal
    day: int
    totals: dict[Literal["pnl", "fee", "funding", "liquidation", "reset"], Decimal]
    positions: dict[str, StoredPosition]
    owed_funding: list[StoredOwedFunding]
    funded_ms: dict[str, int]
    orders: int
    fills: dict[str, int]
    refusals: dict[str, int]
    epoch: int
    halt: Literal["daily_loss", "drawdown", "liquidation"] | None
    paused: bool


class StoredMonitor(Record, frozen=True):
    resetting: bool
    review_due_ns: int | None


# Orders


class StoredTrigger(Record, frozen=True):
    price: Decimal
    rises: bool
    by_mark: bool
    trail: Decimal | None
    closes_position: bool


class StoredOrder(Record, frozen=True):
    side: Literal[1, -1]
    qty: Decimal
    price: Decimal | None
    time_in_force: Literal["GTC", "IOC", "FOK", "PostOnly"]
    reduce_only: bool
    trigger: StoredTrigger | None
    purpose: str
    owner: Literal["target", "exits", "quotes", "exchange"]
    id: str
    epoch: int
    status: Literal["pending", "open", "untriggered", "triggered"]
    reason: str
    filled: Decimal
    cancelling: bool


class StoredRequest(Record, frozen=True):
    due_ns: int
    action: Literal["place", "cancel", "amend"]
    order_id: str
    qty: Decimal | None
    price: Decimal | None


class StoredOrders(Record, frozen=True):
    orders: dict[str, StoredOrder]
    in_flight: list[StoredRequest]


# Wishes and exits


class StoredSignal(Record, frozen=True):
    exposure: float
    confidence: float
    reason: str
    stop_price: float | None
    take_profit_price: float | None
    trailing_distance: float | None
    expires_after_s: float | None


class StoredTarget(Record, frozen=True):
    qty: Decimal
    purpose: str
    set_ns: int
    closing: str | None
    close_first: bool
    retry_ns: int
    repriced_ns: int
    sent_ns: int | None
    growth_held: bool


class StoredExits(Record, frozen=True):
    moved_ns: int
    retry_ns: int


class StoredSize(Record, frozen=True):
    wanted_qty: Decimal
    joint_scale: float
    gate_scale: float
    retry_ns: int


class StoredWish(Record, frozen=True):
    signal: StoredSignal
    quoting: bool
    given_by: str
    exited_by: str
    expires_ns: int
    wake_ns: int
    size: StoredSize
    target: StoredTarget
    exits: StoredExits


class StoredCheck(Record, frozen=True):
    sent_ns: list[int]
    last_refusal: str


class StoredTimer(Record, frozen=True):
    due_ns: int


class StoredTimeframes(Record, frozen=True):
    awaited_ns: int


class StoredTraderState(Record, frozen=True):
    wish: StoredWish
    check: StoredCheck
    exchange: StoredOrders
    timer: StoredTimer
    timeframes: StoredTimeframes
    opened_ns: int


class StoredTrader(Record, frozen=True):
    state: StoredTraderState
    strategy: StoredPlugin | None  # None: it is not running
    caches: dict[str, Cache]


class StoredRebalancer(Record, frozen=True):
    holds_growth: bool
    last_refusal: str


class StoredPortfolio(Record, frozen=True):
    close_ns: int
    deadline_ns: int
    arrived: dict[str, str]
    timer: StoredTimer
    rebalancer: StoredRebalancer


class StoredRunnerState(Record, frozen=True):
    terms: Terms
    account: StoredAccount
    monitor: StoredMonitor
    portfolio: StoredPortfolio
    retired: bool
    failure: str | None
    bar_interval: str
    health_minute: int
    sampled: tuple[Decimal, Decimal] | None


class StoredRunner(Record, frozen=True):
    state: StoredRunnerState
    portfolio: StoredPlugin | None
    traders: dict[str, StoredTrader]


# Symbols


class StoredMissedFunding(Record, frozen=True):
    after_ms: int
    until_ms: int
    expected_ms: int | None


class StoredFunding(Record, frozen=True):
    due_ms: int
    rate: float
    settled_ms: int
    settled_rate: float | None
    interrupted_ms: int | None
    check_ms: int
    missed: list[StoredMissedFunding]


class StoredSplit(Record, frozen=True):
    price: float
    mid: float
    moved_ns: int
    open_interest: float
    suspect_price: float
    decide_ns: int


class StoredFeedState(Record, frozen=True):
    history_follows: bool
    funding: StoredFunding
    resyncs: int
    mids: bytes  # as in the journal's table
    split: StoredSplit


class StoredPrices(Record, frozen=True):
    time_ns: int
    mid: float
    mark: float
    valid: bool
    at_open: bool
    bid_below: float
    ask_above: float
    bounce: float
    traded: bool


class StoredFeed(Record, frozen=True):
    state: StoredFeedState
    prices: StoredPrices
    gates: dict[str, StoredPlugin | None]  # None: it has failed
    caches: dict[str, Cache]


class StoredLineage(Record, frozen=True):
    since_ns: int
    model: str | None
    served_ns: int
    cutoff_ns: int
    failing: bool


class StoredEngineState(Record, frozen=True):
    now_ns: int
    sample_ns: int
    own_tape: bool
    brakes: list[str]
    settings: Settings
    instruments: list[Instrument]
    ranking: list[str]
    lineages: dict[str, StoredLineage]
    barred: dict[str, str]


class StoredEngine(Record, frozen=True):
    state: StoredEngineState
    feeds: dict[str, StoredFeed]
    runners: dict[str, StoredRunner]
