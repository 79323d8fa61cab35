"""One account at the paper exchange: its fees, its fills and its margin across symbols."""

from decimal import Decimal
from operator import add, sub
from typing import TYPE_CHECKING, Literal, NamedTuple

from tickpaper.account.account import CASH_STEP, Account
from tickpaper.account.margin import closing_fee_reserve, maintenance_margin, order_cost
from tickpaper.broker.orders import BUY, SELL, Order, Refusal, side_name
from tickpaper.instruments import Instrument
from tickpaper.rows import Fill
from tickpaper.settings import BrokerSettings, Fees
from tickpaper.units import ZERO, exact, plain

if TYPE_CHECKING:
    from tickpaper.broker.venue import Venue

Liquidity = Literal["maker", "taker"]


class Valuation(NamedTuple):
    """Of one symbol or a whole account, at the mark. `committed` counts working orders as if they filled."""

    unrealised_pnl: Decimal = ZERO
    gross: Decimal = ZERO
    net: Decimal = ZERO
    committed: Decimal = ZERO
    initial_margin: Decimal = ZERO
    maintenance_margin: Decimal = ZERO


NOTHING = Valuation()


class Broker:
    def __init__(self, account: Account, settings: BrokerSettings, leverage: float) -> None:
        self.account = account
        self.venues: dict[str, Venue] = {}
        self.engaged: set[Venue] = set()  # those that have, or just had, a position or an order
        self._total = NOTHING
        self.configure(settings, leverage)

    def configure(self, settings: BrokerSettings, leverage: float) -> None:
        self.settings = settings
        self._leverage = exact(leverage)
        for venue in self.venues.values():
            venue.set_instrument(venue.instrument)

    def leverage(self, instrument: Instrument) -> Decimal:
        return min(self._leverage, instrument.max_leverage)

    def fee_rates(self, instrument: Instrument) -> dict[Liquidity, Decimal]:
        """The symbol's own setting, else the broker's, else Bybit's rate for the contract's type."""
        rates: dict[Liquidity, Decimal] = {
            "maker": instrument.maker_fee_rate,
            "taker": instrument.taker_fee_rate,
        }
        for fees in (self.settings, self.settings.symbols.get(instrument.symbol, Fees())):
            if fees.maker_fee_bps is not None:
                rates["maker"] = exact(fees.maker_fee_bps) / 10_000
            if fees.taker_fee_bps is not None:
                rates["taker"] = exact(fees.taker_fee_bps) / 10_000
        return rates

    def book_fill(
        self, venue: "Venue", order: Order, price: Decimal, qty: Decimal, liquidity: Liquidity
    ) -> Fill:
        account, market = self.account, venue.market
        symbol, state = market.symbol, account.state
        fee = qty * price * venue.fee_rates[liquidity]
        realised = account.trade(symbol, order.side * qty, price)
        account.book("pnl", realised, symbol, order.id, order.epoch)
        account.book("fee", -fee, symbol, order.id, order.epoch)
        state.fills[liquidity] = state.fills.get(liquidity, 0) + 1
        order.filled += qty
        fill = Fill(
            account.clock.now_ns,
            account.name,
            symbol,
            order.id,
            side_name(order.side),
            price,
            qty,
            fee,
            liquidity,
            realised,
            account.position(symbol),
            order.purpose,
            *venue.quotes(),
            order.epoch,
        )
        account.rows.append(fill)
        return fill

    def value(self, venue: "Venue") -> Valuation:
        """Kept until the mark moves or the venue says that its position or orders changed."""
        mark = venue.market.mark
        if venue.valued_at != mark:
            old, new = venue.valuation, self._value(venue, mark)
            venue.valuation, venue.valued_at = new, mark
            if new is NOTHING:
                self.engaged.discard(venue)
            # Every part has few enough digits to add exactly, so the total never drifts.
            alone = len(self.venues) == 1
            self._total = new if alone else Valuation._make(map(add, map(sub, self._total, old), new))
        return venue.valuation

    def valuation(self) -> Valuation:
        for venue in [venue for venue in self.engaged if venue.valued_at != venue.market.mark]:
            self.value(venue)
        return self._total

    def equity(self) -> Decimal:
        return self.account.state.balance + self.valuation().unrealised_pnl

    def check_margin(self, venue: "Venue", order: Order, price: Decimal) -> Refusal | None:
        """Whether the account can carry the part of an arriving order that opens a position."""
        instrument = venue.instrument
        after = order.side * self.account.position(instrument.symbol) + order.remaining
        opening = min(order.remaining, after)
        if order.reduce_only or opening <= 0:
            return None
        leverage = venue.leverage
        own, total = self.value(venue), self.valuation()
        tier = instrument.tier(after * price)
        if after * price > tier.max_value or leverage > tier.max_leverage:
            worth = f"a position worth {after * price:.0f} USDT"
            return Refusal("risk_tier", f"{worth} is not allowed at leverage {plain(leverage)}")
        available = self.account.state.balance + total.unrealised_pnl - total.initial_margin
        if opening < order.remaining:
            available += own.gross / leverage  # a flip frees the margin of the position that it closes
        needed = order_cost(order.side * opening * price, leverage, venue.fee_rates["taker"])
        if needed > available:
            return Refusal("margin", f"the order needs {needed:.2f} USDT and {available:.2f} is available")
        return None

    def _value(self, venue: "Venue", mark_price: float) -> Valuation:
        instrument, working = venue.instrument, venue.working
        held = self.account.state.positions.get(instrument.symbol)
        if not held and not working.counted:
            return NOTHING
        mark, leverage, taker_rate = exact(mark_price), venue.leverage, venue.fee_rates["taker"]
        qty, cost = (held.qty, held.cost) if held else (ZERO, ZERO)
        net = qty * mark
        committed = at_risk = gross = abs(net)
        reserve = closing_fee_reserve(cost, leverage, taker_rate)
        initial = gross / leverage + reserve
        if working.counted:
            committed = max(abs(qty + working.qty[BUY]), abs(qty - working.qty[SELL])) * mark
            for side, resting in working.resting_qty.items():
                # The part that would only close the position needs no margin.
                if (opening := min(resting, resting + side * qty)) > 0:
                    value = working.resting_value[side] * opening / resting
                    initial += order_cost(side * value, leverage, taker_rate)
                    at_risk += value
        maintenance = maintenance_margin(instrument, at_risk) + reserve
        return Valuation(
            net - cost, gross, net, committed, initial.quantize(CASH_STEP), maintenance.quantize(CASH_STEP)
        )
