"""From the network's outputs to a side: -1, 0 or 1. `held` is the side of the position."""

from tickpaper import Array

SIDES = (-1, 0, 1)


def follow_forecast(move_bps: float, hurdle_bps: float, held: int) -> int:
    """Enter when the move clears the hurdle. Staying costs nothing, so stay while the forecast agrees."""
    if abs(move_bps) > hurdle_bps:
        return 1 if move_bps > 0 else -1
    return held if held * move_bps > 0 else 0


def follow_actor(policy: Array, held: int) -> int:
    """`policy[side held, side chosen]` is a probability. The likeliest is taken, so that runs repeat."""
    return SIDES[int(policy[held + 1].argmax())]
