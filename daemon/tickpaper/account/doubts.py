"""What an account's PnL might have been, where the data cannot tell."""

from collections.abc import Iterable

from tickpaper.account.account import Account
from tickpaper.account.funding import USUAL_FUNDING_NS
from tickpaper.events import Candle, CandleBreak
from tickpaper.rows import DoubtKind, DoubtRow

# Each eight hours. Bybit's base rate is 0.0001, and big coins have averaged within this over years.
PLAUSIBLE_FUNDING_RATES = (-0.00005, 0.00015)


def journal_doubt(
    account: Account, symbol: str, kind: DoubtKind, swings: Iterable[float], detail: str
) -> None:
    """Each of `swings` is a change to the net PnL that the data allows."""
    changes = [0.0, *swings]
    worse, better, epoch = abs(min(changes)), max(changes), account.state.epoch
    account.rows.append(
        DoubtRow(account.clock.now_ns, account.name, symbol, kind, worse, better, detail, epoch)
    )


def doubt_funding(account: Account, symbol: str, mark: float, settlements: int, last_rate: float) -> None:
    if value := float(account.position(symbol)) * mark:
        swings = (-value * rate * settlements for rate in (*PLAUSIBLE_FUNDING_RATES, last_rate))
        journal_doubt(account, symbol, "missing_funding", swings, "the input has no rate for a settlement")


def doubt_inner_funding(account: Account, candle: Candle, open_ns: int, closed_value: float) -> None:
    """A candle's funding is charged to the position at its close, but part of it fell due before that.

    `closed_value` is what the position at the open was worth, less that at the close.
    """
    inside = (candle.time_ns - 1) // USUAL_FUNDING_NS - open_ns // USUAL_FUNDING_NS
    unknown = max(min(inside, candle.unknown_settlements), 0)
    if closed_value and (unknown or candle.inner_funding_rate):
        guesses = (*PLAUSIBLE_FUNDING_RATES, candle.last_funding_rate)
        swings = (-closed_value * (candle.inner_funding_rate + rate * unknown) for rate in guesses)
        detail = "the position changed inside a candle, before or after a settlement"
        journal_doubt(account, candle.symbol, "missing_funding", swings, detail)


def doubt_break(account: Account, found: CandleBreak, equity: float) -> None:
    """`equity` is from before the break, and no more than that can have been lost in it."""
    if qty := float(account.position(found.symbol)):
        swings = (min(qty * change, max(equity, 0)) for change in (found.least, found.most))
        journal_doubt(account, found.symbol, found.kind, swings, found.detail)
