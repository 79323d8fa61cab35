from hashlib import blake2b
from typing import Annotated

from msgspec import Meta

import tickpaper
from tickpaper import Market, Signal

CHOICES = [Signal(exposure, 1 / 3, "coin toss") for exposure in (-1.0, 0.0, 1.0)]


class Random(tickpaper.Strategy):
    """Long, short or flat at random: what the costs alone would have taken."""

    is_control = True
    price_only = True

    class Params(tickpaper.Params, frozen=True):
        every_s: tickpaper.Seconds = 60.0
        seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    class State(tickpaper.State):
        draws: int = 0
        next_ns: int = 0

    def on_book(self, market: Market) -> Signal | None:
        state = self.state
        if market.time_ns < state.next_ns:
            return None
        state.next_ns = market.time_ns + tickpaper.nanoseconds(self.params.every_s)
        state.draws += 1
        # Hashing a counter gives each symbol its own sequence, with no generator to save.
        digest = blake2b(f"{self.params.seed} {market.symbol} {state.draws}".encode(), digest_size=8).digest()
        return CHOICES[int.from_bytes(digest) % len(CHOICES)]

    def foresee(self, hook: str, now_ns: int) -> tuple[None, int]:
        return None, self.state.next_ns
