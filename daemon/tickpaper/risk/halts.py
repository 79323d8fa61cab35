"""The losses at which an account stops trading."""

from decimal import Decimal
from functools import cache

from tickpaper.account.account import AccountState, Halt
from tickpaper.settings import Limits
from tickpaper.units import exact

HOW_IT_LIFTS: dict[Halt, str] = {
    "daily_loss": "it lifts at 00:00 UTC, or with `tickpaper resume`",
    "drawdown": "`tickpaper resume` lifts it",
    "liquidation": "`tickpaper reset` starts a fresh account",
}


@cache
def _share_left(loss_pct: float) -> Decimal:
    return 1 - exact(loss_pct) / 100


def equity_floors(state: AccountState, limits: Limits) -> dict[Halt, Decimal]:
    """The equity at or below which each halt begins, the gravest first."""
    if state.halt in ("drawdown", "liquidation"):
        return {}
    floors: dict[Halt, Decimal] = {"drawdown": state.peak_equity * _share_left(limits.max_drawdown_pct)}
    if state.halt is None:
        floors["daily_loss"] = state.day_start_equity * _share_left(limits.max_daily_loss_pct)
    return floors


def least_loss(equity: Decimal, limits: Limits) -> Decimal:
    """What would halt the account if this equity were a new peak, and the start of a new day."""
    return equity - equity * _share_left(min(limits.max_drawdown_pct, limits.max_daily_loss_pct))
