"""How large a position a signal asks for."""

from decimal import Decimal

from tickpaper.broker.broker import Broker
from tickpaper.broker.orders import Refusal
from tickpaper.market.market import Market
from tickpaper.plugins.api import Signal
from tickpaper.settings import StrategySettings
from tickpaper.units import ZERO, exact


def full_notional(
    settings: StrategySettings, signal: Signal, market: Market, broker: Broker
) -> Decimal | Refusal:
    """The USDT value of the position at an exposure of 1."""
    sizing = settings.sizing
    if sizing.method == "notional":
        return exact(settings.notional)
    one_percent = max(broker.equity(), ZERO) / 100
    if sizing.method == "equity_fraction":
        return one_percent * exact(sizing.equity_pct)
    if sizing.method == "volatility_target":
        if (volatility := market.annual_volatility) is None:
            return Refusal("sizing", "a volatility target needs a minute of moving prices first")
        return one_percent * exact(sizing.annual_volatility_pct / volatility)

    loss = _move_to(signal.stop_price, signal, market.mid)
    gain = _move_to(signal.take_profit_price, signal, market.mid)
    if sizing.method == "risk_to_stop":
        if loss is None or loss >= 0:
            return Refusal("sizing", "sizing by risk needs a stop on the losing side of the mid")
        return one_percent * exact(sizing.risk_pct / -loss)

    # Kelly's stake is the share of equity lost on a losing bet. Without a stop, that is the whole position.
    risk = -loss if loss is not None and loss < 0 else 1.0
    odds = gain / risk if gain is not None and gain > 0 and risk < 1 else 1.0
    stake = signal.confidence - (1 - signal.confidence) / odds
    if stake <= 0:
        return Refusal("sizing", f"confidence {signal.confidence:.2f} at odds of {odds:.2f} has no edge")
    return one_percent * exact(min(100 * sizing.kelly_fraction * stake / risk, sizing.kelly_cap_pct))


def _move_to(price: float | None, signal: Signal, mid: float) -> float | None:
    """The position's return if the price goes there."""
    if price is None:
        return None
    return (price / mid - 1) * (1 if signal.exposure > 0 else -1)
