"""Small plots that are not over time, as positions in percent. The templates draw them at any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from tickpaper.report import wording
from tickpaper.report.results import ConfidenceBand, Interval, Judgement, Period, Quoting

MARKOUT_LINES = {
    "signals": ("signals", "accent"),
    "taker": ("taker fills", "amber"),
    "maker": ("maker fills", "gain"),
}
VERDICT_COLOURS = {"edge": "gain", "no_edge": "loss", "too_little_data": "amber"}
MOST_TICKS = 6


class Axis:
    """Spans the values and zero, with a margin so that nothing is clipped at an end."""

    def __init__(self, values: Iterable[float], label: str = "", names: Sequence[str] = ()) -> None:
        """With `names`, the values are 0, 1, 2 and so on, and have those names."""
        values = [0.0, *values]
        low, high = min(values), max(values)
        margin = 0.5 if names else 0.04 * (high - low) or 1
        self._low, self._high = low - margin, high + margin
        self.label = label
        self.ticks = list(enumerate(names)) or self._round_ticks()

    def at(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)

    def _round_ticks(self) -> list[tuple[float, str]]:
        least = (self._high - self._low) / MOST_TICKS
        power = 10 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        counts = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        return [(count * step, wording.price(count * step)) for count in counts]


def ruler(intervals: Iterable[Interval]) -> Axis:
    return Axis(end for interval in intervals for end in (interval.low, interval.high))


def verdict_ruler(judgements: Iterable[Judgement]) -> Axis:
    return ruler(wording.deciding_interval(judgement)[1] for judgement in judgements)


@dataclass
class Dot:
    x: float
    y: float
    title: str
    margin: float = 0.0
    hollow: bool = False


@dataclass
class Dots:
    label: str
    colour: str
    dots: list[Dot]
    joined: bool = False


@dataclass
class Plot:
    label: str
    x: Axis
    y: Axis
    series: list[Dots] = field(default_factory=list)


def waterfall(amounts: dict[str, float], net_pnl: float) -> list[tuple[str, Interval]]:
    """Each part begins where the one before ended."""
    starts = accumulate(amounts.values(), initial=0.0)
    bars = [*zip(amounts.items(), starts, strict=False), (("net PnL", net_pnl), 0.0)]
    return [(label, Interval(value, *sorted((start, start + value)))) for (label, value), start in bars]


def money_parts(period: Period) -> list[tuple[str, Interval]]:
    amounts = {label: getattr(period.breakdown, part) for part, label in wording.parts_shown(period).items()}
    return waterfall(amounts, period.net_pnl)


def quoting_parts(quoting: Quoting, net_pnl: float) -> list[tuple[str, Interval]]:
    return waterfall(
        {label: getattr(quoting, part) for part, label in wording.QUOTING_PARTS.items()}, net_pnl
    )


def markouts(period: Period) -> Plot:
    every = sorted({(one.horizon_s, one.horizon) for own in period.markouts.values() for one in own})
    names = [name for _, name in every]
    series: list[Dots] = []
    for kind, (label, colour) in MARKOUT_LINES.items():
        dots = [
            Dot(
                names.index(one.horizon) + 0.1 * (len(series) - 0.5),  # so that the error bars stand apart
                one.mean_bps,
                f"{label} after {one.horizon}: {wording.signed(one.mean_bps)} bps, over {one.count:,}",
                2 * (one.standard_error_bps or 0),
                hollow=one.standard_error_bps is None,
            )
            for one in period.markouts[kind]
        ]
        series += [Dots(label, colour, dots, joined=True)] if dots else []
    ends = (dot.y + side * dot.margin for one in series for dot in one.dots for side in (-1, 1))
    label = "The mean move of the mid after signals and fills"
    return Plot(label, Axis(range(len(names)), names=names), Axis(ends, "bps, before fees"), series)


def confidence_returns(bands: list[ConfidenceBand]) -> list[Interval]:
    return [Interval(band.mean_return_bps, *sorted((0.0, band.mean_return_bps))) for band in bands]
