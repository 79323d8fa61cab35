"""Where a file of candles stops, or leaps further than a market does."""

from collections.abc import Iterator

import numpy as np

from tickpaper.arrays import Array
from tickpaper.events import CandleBreak
from tickpaper.units import iso_time

# As ratios. The least split is two for one, while one candle of a real market can move further than that.
JUMP_BETWEEN_CANDLES, JUMP_WITHIN_A_CANDLE = 1.8, 8.0
CANDLES_FOR_VOLATILITY = 500
UNSEEN_DEVIATIONS = 2


def is_dead(bars: Array) -> Array:
    """Exchanges go on publishing flat, empty candles for a contract that is suspended or gone."""
    dead: Array = (bars["volume"] == 0) & (bars["high"] == bars["low"])
    return dead


def last_traded(bars: Array) -> int:
    return int(np.flatnonzero(~is_dead(bars)).max(initial=0))


def follows_a_hole(open_ns: Array, close_ns: Array) -> Array:
    follows: Array = np.r_[False, open_ns[1:] - close_ns[:-1] > (close_ns - open_ns)[:-1] // 2]
    return follows


def jumps(bars: Array) -> tuple[Array, Array]:
    """For each candle, whether the price leapt to its open, and whether it leapt from there to its close."""
    opens, closes = bars["open"].copy(), bars["close"].copy()  # several times as quick to scan
    before = np.r_[opens[:1], closes[:-1]]
    return _differ(opens, before, JUMP_BETWEEN_CANDLES), _differ(closes, opens, JUMP_WITHIN_A_CANDLE)


def _differ(these: Array, those: Array, times: float) -> Array:
    far: Array = (these >= times * those) | (those >= times * these)
    return far


def breaks(
    symbol: str, bars: Array, close_ns: Array, input_ends_ns: int
) -> Iterator[tuple[int, CandleBreak]]:
    """Each with its place: 2n is before the open of row n, and 2n + 1 before its close."""
    opens, closes, open_ns = bars["open"], bars["close"], bars["open_ns"]
    after_hole = follows_a_hole(open_ns, close_ns)
    to_open, to_close = jumps(bars)
    for row in np.flatnonzero(after_hole | to_open).tolist():
        before, after, time_ns = float(closes[row - 1]), float(opens[row]), int(open_ns[row])
        if to_open[row]:
            yield 2 * row, _jump(time_ns, symbol, before, after, bool(after_hole[row]))
        else:
            missing = f"no candles from {iso_time(int(close_ns[row - 1]))} to {iso_time(time_ns)}"
            yield 2 * row, CandleBreak(time_ns, symbol, "hole", *_undone(before, after), missing, True)
    for row in np.flatnonzero(to_close).tolist():
        just_before_ns = int(close_ns[row]) - 1
        yield 2 * row + 1, _jump(just_before_ns, symbol, float(opens[row]), float(closes[row]), False)
    last = last_traded(bars)
    end_ns, price = int(close_ns[last]), float(closes[last])
    if (candles_missed := (input_ends_ns - end_ns) / (end_ns - open_ns[last])) > 1:
        recent = bars[: last + 1][-CANDLES_FOR_VOLATILITY:]
        variance = np.mean(np.log(recent["high"] / recent["low"]) ** 2) / np.log(16)  # Parkinson's
        move = price * min(1.0, UNSEEN_DEVIATIONS * float(np.sqrt(variance * candles_missed)))
        ended = f"nothing traded after {iso_time(end_ns)}"
        yield 2 * last + 2, CandleBreak(end_ns, symbol, "ended_early", -move, move, ended, True)


def _jump(time_ns: int, symbol: str, before: float, after: float, unseen: bool) -> CandleBreak:
    leap = f"the price went from {before:g} to {after:g} at {iso_time(time_ns)}"
    return CandleBreak(time_ns, symbol, "jump", *_undone(before, after), leap, unseen)


def _undone(before: float, after: float) -> tuple[float, float]:
    """The move may not be real, or the strategy might have been out of it."""
    return min(before - after, 0.0), max(before - after, 0.0)
