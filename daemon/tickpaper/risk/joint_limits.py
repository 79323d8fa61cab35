"""How far a portfolio's targets must shrink together to fit within the limits."""

from collections.abc import Iterable
from typing import NamedTuple

from tickpaper.broker.holding import Holding
from tickpaper.risk.pre_trade import PRICE_ALLOWANCE
from tickpaper.settings import Limits

HEADROOM = 0.98  # of an account's capacity: fees and prices change it between the decision and the fills


class Fit(NamedTuple):
    scale: float
    reason: str  # the limit that set the scale, if one did
    needs_room: bool  # the new positions fit only once the old ones are reduced


def fit_together(wanted: Iterable[tuple[Holding, float]], equity: float, limits: Limits) -> Fit:
    """`wanted` has each symbol's signed target, before any scaling."""
    targets = []
    for holding, qty in wanted:
        mark, leverage, fee = holding.mark, float(holding.leverage), float(holding.fee_rates["taker"])
        margin_rate = (1 / leverage + fee * (2 + 1 / leverage)) * float(PRICE_ALLOWANCE)
        targets.append((abs(qty) * mark, abs(float(holding.position)) * mark, margin_rate))
    position_cap = min(equity * limits.max_position_leverage, limits.max_position_usdt or float("inf"))
    gross_cap, margin_cap = HEADROOM * equity * limits.max_gross_leverage, HEADROOM * equity
    uses = {
        "position_limit": (max((value for value, _, _ in targets), default=0.0), position_cap),
        "gross_leverage": (sum(value for value, _, _ in targets), gross_cap),
        "margin": (sum(value * rate for value, _, rate in targets), margin_cap),
    }
    scales = {cause: max(cap, 0) / used for cause, (used, cap) in uses.items() if used > max(cap, 0)}
    reason = min(scales, key=scales.__getitem__, default="")
    scale = scales.get(reason, 1.0)
    meanwhile = [(max(scale * value, held), rate) for value, held, rate in targets]
    gross, margin = sum(value for value, _ in meanwhile), sum(value * rate for value, rate in meanwhile)
    return Fit(scale, reason, gross > gross_cap or margin > margin_cap)
