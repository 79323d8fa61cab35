"""One account at the paper exchange: its fees, its fills and its margin across symbols."""

from decimal import Decimal
from typing import TYPE_CHECKING, Literal, NamedTuple

from tickpaper.account.account import Account
from tickpaper.account.margin import closing_fee_reserve, maintenance_margin, order_cost
from tickpaper.broker.orders import BUY, Order, Refusal, side_name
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
            venue.valuation, venue.valued_at = self._value(venue, exact(mark)), mark
        return venue.valuation

    def valuation(self) -> Valuation:
        positions = self.account.state.positions
        parts = [
            self.value(venue) for name, venue in self.venues.items() if name in positions or venue.orders
        ]
        if len(parts) < 2:
            return parts[0] if parts else NOTHING
        return Valuation(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]

    def equity(self) -> Decimal:
        return self.account.state.balance + self.valuation().unrealised_pnl

    def check_margin(self, venue: "Venue", order: Order, price: Decimal) -> Refusal | None:
        """Whether the account can carry the part of an arriving order that opens a position."""
        instrument = venue.instrument
        after = order.side * self.account.position(instrument.symbol) + order.remaining
        opening = min(order.remaining, after)
        if order.reduce_only or opening <= 0:
            return None
        leverage = self.leverage(instrument)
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

    def _value(self, venue: "Venue", mark: Decimal) -> Valuation:
        instrument, taker_rate = venue.instrument, venue.fee_rates["taker"]
        leverage = self.leverage(instrument)
        held = self.account.state.positions.get(instrument.symbol)
        qty, cost = (held.qty, held.cost) if held else (ZERO, ZERO)
        net = qty * mark
        gross = abs(net)
        reserve = closing_fee_reserve(cost, leverage, taker_rate)
        initial, at_risk = gross / leverage + reserve, gross
        longest = shortest = qty
        for order in venue.orders.values():
            if order.reduce_only or order.trigger:
                continue
            if order.side == BUY:
                opening = min(order.remaining, longest + order.remaining)
                longest += order.remaining
            else:
                opening = min(order.remaining, order.remaining - shortest)
                shortest -= order.remaining
            if order.status == "open" and order.price and opening > 0:
                initial += order_cost(order.side * opening * order.price, leverage, taker_rate)
                at_risk += opening * order.price
        committed = max(abs(longest), abs(shortest)) * mark
        maintenance = maintenance_margin(instrument, at_risk) + reserve
        return Valuation(net - cost, gross, net, committed, initial, maintenance)
