"""One strategy's paper account, and the ledger that is the only way to change its balance."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from tickpaper.clock import Clock
from tickpaper.rows import LedgerKind, LedgerRow, Notice, RefusalRow, Row
from tickpaper.units import ZERO, plain

CASH_STEP = Decimal("1e-8")  # Bybit settles to eight places

Halt = Literal["daily_loss", "drawdown", "liquidation"]


class Position(Struct):
    """Both fields are negative when short. Keeping the cost, not the average entry, keeps sums exact."""

    qty: Decimal
    cost: Decimal

    @property
    def entry_price(self) -> Decimal:
        return self.cost / self.qty


class OwedFunding(Struct, frozen=True):
    """A position that was held through a gap in the feed, waiting for the exchange's funding history."""

    symbol: str
    after_ms: int
    until_ms: int
    qty: Decimal


class AccountState(Struct):
    starting_balance: Decimal
    balance: Decimal
    peak_equity: Decimal
    day_start_equity: Decimal
    day: int
    totals: dict[LedgerKind, Decimal] = field(default_factory=dict)
    positions: dict[str, Position] = field(default_factory=dict)
    owed_funding: list[OwedFunding] = field(default_factory=list)
    funded_ms: dict[str, int] = field(default_factory=dict)
    orders: int = 0
    fills: dict[str, int] = field(default_factory=dict)
    refusals: dict[str, int] = field(default_factory=dict)
    epoch: int = 0
    halt: Halt | None = None
    paused: bool = False


class Account:
    def __init__(self, name: str, state: AccountState, clock: Clock, rows: list[Row]) -> None:
        self.name = name
        self.state = state
        self.clock = clock
        self.rows = rows

    def position(self, symbol: str) -> Decimal:
        held = self.state.positions.get(symbol)
        return held.qty if held else ZERO

    def book(self, kind: LedgerKind, amount: Decimal, symbol: str, reference: str, epoch: int) -> None:
        if not amount:
            return
        state = self.state
        state.balance += amount
        state.totals[kind] = state.totals.get(kind, ZERO) + amount
        now_ns = self.clock.now_ns
        self.rows.append(LedgerRow(now_ns, self.name, symbol, kind, amount, state.balance, reference, epoch))

    def trade(self, symbol: str, qty: Decimal, price: Decimal) -> Decimal:
        """Move the position by a signed quantity. Returns the price PnL that this realises."""
        positions = self.state.positions
        held = positions.get(symbol)
        if held is None:
            positions[symbol] = Position(qty, qty * price)
            return ZERO
        if (qty > 0) == (held.qty > 0):
            held.qty += qty
            held.cost += qty * price
            return ZERO
        if abs(qty) < abs(held.qty):
            # What rounding leaves out stays in the cost, and is realised with the last piece.
            released = (held.cost * -qty / held.qty).quantize(CASH_STEP)
            held.qty += qty
            held.cost -= released
            return -qty * price - released
        del positions[symbol]
        if flipped := qty + held.qty:
            positions[symbol] = Position(flipped, flipped * price)
        return held.qty * price - held.cost

    def pay_funding(self, symbol: str, qty: Decimal, rate: Decimal, mark: Decimal, reference: str) -> None:
        """A positive rate means that longs pay shorts."""
        amount = (-qty * mark * rate).quantize(CASH_STEP)
        terms = f"{reference}: {plain(qty)} at mark {plain(mark)}, rate {plain(rate)}"
        self.book("funding", amount, symbol, terms, self.state.epoch)

    def count_refusal(self, cause: str) -> None:
        self.state.refusals[cause] = self.state.refusals.get(cause, 0) + 1

    def refuse(self, symbol: str, cause: str, detail: str) -> None:
        self.count_refusal(cause)
        self.rows.append(RefusalRow(self.clock.now_ns, self.name, symbol, cause, detail, self.state.epoch))

    def notify(
        self, level: Literal["info", "warning", "error"], event: str, detail: str, symbol: str = ""
    ) -> None:
        self.rows.append(Notice(self.clock.now_ns, level, event, self.name, symbol, detail))
