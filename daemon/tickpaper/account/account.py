"""One strategy's paper account, and the ledger that is the only way to change its balance."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from tickpaper.clock import Clock
from tickpaper.events import FundingHistory, Settlement
from tickpaper.rows import LedgerKind, LedgerRow, Level, Notice, RefusalRow, Row
from tickpaper.units import MILLISECOND, ZERO, iso_time, plain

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
    """One strategy's money. It owns the balance, positions, halt and pause, and writes their rows."""

    def __init__(self, name: str, state: AccountState, clock: Clock, rows: list[Row]) -> None:
        self.name = name
        self.state = state
        self.clock = clock
        self.rows = rows

    def position(self, symbol: str) -> Decimal:
        held = self.state.positions.get(symbol)
        return held.qty if held else ZERO

    def net_pnl(self, equity: Decimal) -> Decimal:
        """Over the account's whole history. What a reset pays in is not profit."""
        return equity - self.state.starting_balance - self.state.totals.get("reset", ZERO)

    def next_order_id(self) -> str:
        self.state.orders += 1
        return f"{self.name}-{self.state.orders}"

    def count_fill(self, liquidity: str) -> None:
        self.state.fills[liquidity] = self.state.fills.get(liquidity, 0) + 1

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

    def settle_funding(self, symbol: str, settlement: Settlement, source: str) -> None:
        """Charge the position held now, unless the account has already paid for this settlement."""
        qty, funded_ms = self.position(symbol), self.state.funded_ms
        if qty and settlement.exchange_ms > funded_ms.get(symbol, 0):
            funded_ms[symbol] = settlement.exchange_ms
            self._pay_funding(symbol, qty, settlement, source)

    def owe_funding(self, symbol: str, after_ms: int, until_ms: int) -> None:
        """Nothing fills during a gap, so the position held now is the one held throughout."""
        if qty := self.position(symbol):
            self.state.owed_funding.append(OwedFunding(symbol, after_ms, until_ms, qty))
            detail = "any that fell due in the gap will be booked from history"
            self.notify("info", "funding_owed", detail, symbol)

    def settle_owed_funding(self, history: FundingHistory) -> None:
        span = (history.symbol, history.after_ms, history.until_ms)
        for owed in list(self.state.owed_funding):
            if (owed.symbol, owed.after_ms, owed.until_ms) == span:
                self.state.owed_funding.remove(owed)
                for settlement in history.settlements:
                    self._pay_funding(owed.symbol, owed.qty, settlement, "from history")

    def note_equity(self, equity: Decimal) -> None:
        self.state.peak_equity = max(self.state.peak_equity, equity)

    def begin_day(self, day: int, equity: Decimal) -> None:
        self.state.day, self.state.day_start_equity = day, equity

    def begin_epoch(self) -> int:
        self.state.epoch += 1
        return self.state.epoch

    def set_paused(self, paused: bool) -> None:
        self.state.paused = paused

    def begin_halt(self, halt: Halt) -> None:
        self.state.halt = halt

    def lift_halt(self, equity: Decimal) -> None:
        """Measure further losses from here, or the same halt would begin again at once."""
        if self.state.halt == "drawdown":
            self.state.peak_equity = equity
        self.state.day_start_equity, self.state.halt = equity, None

    def start_afresh(self, balance: Decimal) -> None:
        state = self.state
        self.book("reset", balance - state.balance, "", "fresh account", state.epoch)
        state.peak_equity = state.day_start_equity = balance
        state.halt = None

    def restate(self, state: AccountState) -> None:
        self.state = state

    def count_refusal(self, cause: str) -> None:
        self.state.refusals[cause] = self.state.refusals.get(cause, 0) + 1

    def refuse(self, symbol: str, cause: str, detail: str) -> None:
        self.count_refusal(cause)
        self.rows.append(RefusalRow(self.clock.now_ns, self.name, symbol, cause, detail, self.state.epoch))

    def notify(self, level: Level, event: str, detail: str, symbol: str = "") -> None:
        self.rows.append(Notice(self.clock.now_ns, level, event, self.name, symbol, detail))

    def _pay_funding(self, symbol: str, qty: Decimal, settlement: Settlement, source: str) -> None:
        """A positive rate means that longs pay shorts."""
        rate, mark = settlement.rate, settlement.mark
        when = iso_time(settlement.exchange_ms * MILLISECOND)
        terms = f"{when} ({source}): {plain(qty)} at mark {plain(mark)}, rate {plain(rate)}"
        self.book("funding", (-qty * mark * rate).quantize(CASH_STEP), symbol, terms, self.state.epoch)
