"""What one account has at stake in one symbol, and what that is worth."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from msgspec import Struct

from tickpaper.account.account import CASH_STEP, Account
from tickpaper.account.margin import closing_fee_reserve, maintenance_margin, order_cost
from tickpaper.broker.orders import BUY, SELL, Order
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.rows import Liquidity
from tickpaper.settings import BrokerSettings, Fees, StrategySettings
from tickpaper.units import ZERO, exact


class Valuation(Struct, frozen=True, gc=False):
    """Of one symbol or a whole account, at the mark. `committed` counts working orders as if they filled."""

    unrealised_pnl: Decimal = ZERO
    gross: Decimal = ZERO
    net: Decimal = ZERO
    committed: Decimal = ZERO
    initial_margin: Decimal = ZERO
    maintenance_margin: Decimal = ZERO

    def swap_part(self, old: "Valuation", new: "Valuation") -> "Valuation":
        """Every part has few enough digits to add exactly, so a total never drifts."""
        return Valuation(
            self.unrealised_pnl - old.unrealised_pnl + new.unrealised_pnl,
            self.gross - old.gross + new.gross,
            self.net - old.net + new.net,
            self.committed - old.committed + new.committed,
            self.initial_margin - old.initial_margin + new.initial_margin,
            self.maintenance_margin - old.maintenance_margin + new.maintenance_margin,
        )


NOTHING = Valuation()


def fee_rates(settings: BrokerSettings, instrument: Instrument) -> dict[Liquidity, Decimal]:
    """The symbol's own setting, else the broker's, else Bybit's rate for the contract's type."""
    rates: dict[Liquidity, Decimal] = {"maker": instrument.maker_fee_rate, "taker": instrument.taker_fee_rate}
    for fees in (settings, settings.symbols.get(instrument.symbol, Fees())):
        if fees.maker_fee_bps is not None:
            rates["maker"] = exact(fees.maker_fee_bps) / 10_000
        if fees.taker_fee_bps is not None:
            rates["taker"] = exact(fees.taker_fee_bps) / 10_000
    return rates


class Holding:
    """One account's position and orders in one symbol, as margin sees them.

    It owns the terms that apply there, and running totals of the orders that could add to the position, so
    that margin never walks them all. Each total is by side. Only `working_qty` includes orders on their way.
    """

    def __init__(
        self, account: Account, market: Market, instrument: Instrument, settings: StrategySettings
    ) -> None:
        self.account = account
        self.market = market
        self.working_qty = {BUY: ZERO, SELL: ZERO}
        self._resting_qty = {BUY: ZERO, SELL: ZERO}
        self._resting_value = {BUY: ZERO, SELL: ZERO}
        self._counted: dict[str, tuple[Decimal, Decimal | None]] = {}  # quantity, and price if it rests
        self.set_terms(instrument, settings)

    @property
    def position(self) -> Decimal:
        return self.account.position(self.market.symbol)

    @property
    def mark(self) -> float:
        return self.market.mark

    def set_terms(self, instrument: Instrument, settings: StrategySettings) -> None:
        self.instrument = instrument
        self.settings = settings.broker
        self.fee_rates = fee_rates(settings.broker, instrument)
        self.leverage = min(exact(settings.leverage), instrument.max_leverage)
        allowed = (tier.max_value for tier in instrument.tiers if tier.max_leverage >= self.leverage)
        self.largest_value = max(allowed, default=ZERO) if instrument.tiers else None  # at that leverage

    @contextmanager
    def free_of_fees(self) -> Iterator[None]:
        rates, self.fee_rates = self.fee_rates, dict.fromkeys(self.fee_rates, ZERO)
        yield
        self.fee_rates = rates

    def recount(self, order: Order) -> None:
        """Call it after any change to the order."""
        if order.reduce_only:
            return
        side, status = order.side, order.status
        if counted := self._counted.pop(order.id, None):
            self._add(side, -counted[0], counted[1])
        if status in ("pending", "open", "triggered") and not order.trigger:
            qty, price = self._counted[order.id] = (
                order.qty - order.filled,
                order.price if status == "open" else None,
            )
            self._add(side, qty, price)

    def value(self, mark_price: float) -> Valuation:
        held = self.account.state.positions.get(self.market.symbol)
        if not held and not self._counted:
            return NOTHING
        mark, leverage, taker_rate = exact(mark_price), self.leverage, self.fee_rates["taker"]
        qty, cost = (held.qty, held.cost) if held else (ZERO, ZERO)
        net = qty * mark
        committed = at_risk = gross = abs(net)
        reserve = closing_fee_reserve(cost, leverage, taker_rate)
        initial = gross / leverage + reserve
        if self._counted:
            committed = max(abs(qty + self.working_qty[BUY]), abs(qty - self.working_qty[SELL])) * mark
            for side, resting in self._resting_qty.items():
                # The part that would only close the position needs no margin.
                if resting and (opening := min(resting, resting + side * qty)) > 0:
                    value = self._resting_value[side] * opening / resting
                    initial += order_cost(side * value, leverage, taker_rate)
                    at_risk += value
        maintenance = maintenance_margin(self.instrument, at_risk) + reserve
        return Valuation(
            net - cost, gross, net, committed, initial.quantize(CASH_STEP), maintenance.quantize(CASH_STEP)
        )

    def _add(self, side: int, qty: Decimal, resting_at: Decimal | None) -> None:
        self.working_qty[side] += qty
        if resting_at is not None:
            self._resting_qty[side] += qty
            self._resting_value[side] += qty * resting_at
