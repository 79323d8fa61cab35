"""A strategy in one file. In a config: kind = "reversion.py:Reversion"."""

from typing import Annotated

from msgspec import Meta

import tickpaper


class Reversion(tickpaper.Strategy):
    """Bets that the mid comes back to its recent average."""

    class Params(tickpaper.Params, frozen=True):
        messages: Annotated[int, Meta(ge=2)] = 500
        entry_bps: Annotated[float, Meta(gt=0)] = 3.0

    class State(tickpaper.State):
        average: float = 0.0

    def on_book(self, market):
        state = self.state
        state.average = state.average or market.mid
        state.average += (market.mid - state.average) / self.params.messages
        gap_bps = (market.mid / state.average - 1) * 10_000
        if abs(gap_bps) < self.params.entry_bps:
            return None
        exposure = -1 if gap_bps > 0 else 1
        return tickpaper.Signal(exposure, reason=f"{gap_bps:+.1f} bps from average", expires_after_s=10)
