"""Whether what a strategy returned is a sound signal, whether it is a new one, and its row."""

from decimal import Decimal

from tickpaper.broker.holding import Holding
from tickpaper.plugins.api import Signal
from tickpaper.plugins.faults import FAULTS, as_text
from tickpaper.rows import QUOTES, SignalRow

FLAT = Signal(0.0)
EXPIRED = Signal(0.0, reason="expired")
QUOTING = Signal(0.0, reason=QUOTES)  # what the journal shows while quotes stand in for a signal
NO_TERMS = (None, None, None, None)
KELLY_STEP = 0.01  # of confidence; a smaller change is the same signal
LARGEST_TERM = 1e9


def checked(signal: object) -> Signal | None:
    """The signal with plain floats in it, or None if any part is missing or out of range."""
    if not isinstance(signal, Signal):
        return None
    terms = (signal.stop_price, signal.take_profit_price, signal.trailing_distance, signal.expires_after_s)
    try:
        if not (-1 <= signal.exposure <= 1 and 0 <= signal.confidence <= 1):
            return None
        reason = as_text(signal.reason) if signal.reason != "" else ""
        if terms == NO_TERMS:
            is_plain = (
                type(signal.exposure) is type(signal.confidence) is float and type(signal.reason) is str
            )
            if is_plain and reason == signal.reason:
                return signal  # the same object, so that giving it again costs one comparison
            return Signal(float(signal.exposure), float(signal.confidence), reason)
        if not all(term is None or 0 < term < LARGEST_TERM for term in terms):
            return None
        stop, target, trail, expiry = (None if term is None else float(term) for term in terms)
        exposure, confidence = float(signal.exposure), float(signal.confidence)
        return Signal(exposure, confidence, reason, stop, target, trail, expiry)
    except FAULTS:
        return None


def is_repeat(given: Signal, last: Signal, sized_by_confidence: bool) -> bool:
    """Whether it asks for the same position and exits. `given` has not been checked yet."""
    try:
        return bool(
            given.exposure == last.exposure
            and given.stop_price == last.stop_price
            and given.take_profit_price == last.take_profit_price
            and given.trailing_distance == last.trailing_distance
            and (not sized_by_confidence or abs(given.confidence - last.confidence) < KELLY_STEP)
        )
    except FAULTS:
        return False


def lasts_as_long(given: Signal, last: Signal) -> bool:
    expiry, known = given.expires_after_s, last.expires_after_s
    return expiry is known or (isinstance(expiry, (float, int)) and expiry == known)


def signal_row(
    holding: Holding, signal: Signal, gate_scale: float, target_qty: Decimal, held_back_by: str
) -> SignalRow:
    account, market = holding.account, holding.market
    return SignalRow(
        account.clock.now_ns,
        account.name,
        market.symbol,
        signal.exposure,
        signal.confidence,
        signal.reason,
        signal.stop_price,
        signal.take_profit_price,
        signal.trailing_distance,
        signal.expires_after_s,
        market.mid,
        gate_scale,
        target_qty,
        held_back_by,
        account.state.epoch,
    )
