"""The losses at which an account stops trading."""

from decimal import Decimal

from tickpaper.account.account import AccountState, Halt
from tickpaper.settings import Limits
from tickpaper.units import exact

HOW_IT_LIFTS: dict[Halt, str] = {
    "daily_loss": "it lifts at 00:00 UTC, or with `tickpaper resume`",
    "drawdown": "`tickpaper resume` lifts it",
    "liquidation": "`tickpaper reset` starts a fresh account",
}


def equity_floors(state: AccountState, limits: Limits) -> dict[Halt, Decimal]:
    """The equity at or below which each halt begins, the gravest first."""
    if state.halt in ("drawdown", "liquidation"):
        return {}
    floors: dict[Halt, Decimal] = {"drawdown": state.peak_equity * (1 - exact(limits.max_drawdown_pct) / 100)}
    if state.halt is None:
        floors["daily_loss"] = state.day_start_equity * (1 - exact(limits.max_daily_loss_pct) / 100)
    return floors


def lift(state: AccountState, equity: Decimal) -> None:
    """Measure further losses from here, or the same halt would begin again at once."""
    if state.halt == "drawdown":
        state.peak_equity = equity
    state.day_start_equity = equity
    state.halt = None
