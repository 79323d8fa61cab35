"""How large a position a signal asks for."""

from decimal import Decimal

from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.holding import Holding
from tickpaper.broker.orders import NO_BOOK, Refusal, side_of
from tickpaper.broker.rules import check_minimum
from tickpaper.market.market import Market
from tickpaper.plugins.api import Signal
from tickpaper.settings import StrategySettings
from tickpaper.units import ZERO, exact


class CannotSizeError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def wanted_qty(settings: StrategySettings, signal: Signal, holding: Holding, margin: CrossMargin) -> Decimal:
    """Unsigned, and in whole lots."""
    market, instrument = holding.market, holding.instrument
    if not market.mid:
        raise CannotSizeError(NO_BOOK)
    mid = exact(market.mid)
    qty = instrument.round_qty(
        _full_notional(settings, signal, market, margin) * exact(abs(signal.exposure)) / mid
    )
    if too_small := check_minimum(instrument, qty, mid):
        raise CannotSizeError(too_small)
    return qty


def _full_notional(
    settings: StrategySettings, signal: Signal, market: Market, margin: CrossMargin
) -> Decimal:
    """The USDT value of the position at an exposure of 1."""
    sizing = settings.sizing
    if sizing.method == "notional":
        return exact(settings.notional)
    one_percent = max(margin.equity(), ZERO) / 100
    if sizing.method == "equity_fraction":
        return one_percent * exact(sizing.equity_pct)
    if sizing.method == "volatility_target":
        if (volatility := market.annual_volatility) is None:
            raise _unsized("a volatility target needs a minute of moving prices first")
        return one_percent * exact(sizing.annual_volatility_pct / volatility)

    loss = _move_to(signal.stop_price, signal, market.mid)
    gain = _move_to(signal.take_profit_price, signal, market.mid)
    if sizing.method == "risk_to_stop":
        if loss is None or loss >= 0:
            raise _unsized("sizing by risk needs a stop on the losing side of the mid")
        return one_percent * exact(sizing.risk_pct / -loss)

    # Kelly's stake is the share of equity lost on a losing bet. Without a stop, that is the whole position.
    risk = -loss if loss is not None and loss < 0 else 1.0
    odds = gain / risk if gain is not None and gain > 0 and risk < 1 else 1.0
    stake = signal.confidence - (1 - signal.confidence) / odds
    if stake <= 0:
        raise _unsized(f"confidence {signal.confidence:.2f} at odds of {odds:.2f} has no edge")
    return one_percent * exact(min(100 * sizing.kelly_fraction * stake / risk, sizing.kelly_cap_pct))


def _unsized(detail: str) -> CannotSizeError:
    return CannotSizeError(Refusal("sizing", detail))


def _move_to(price: float | None, signal: Signal, mid: float) -> float | None:
    """The position's return if the price goes there."""
    return None if price is None else (price / mid - 1) * side_of(signal.exposure)
