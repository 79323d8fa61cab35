"""What the page's time charts draw, in the form that `timeChart` takes."""

from collections.abc import Iterable, Sequence
from typing import Any

from tickpaper.report import wording
from tickpaper.report.results import Curves, PriceChart, Report, StrategyReport
from tickpaper.units import MILLISECOND

Chart = dict[str, Any]


def milliseconds(times_ns: Iterable[int]) -> list[int]:
    return [time_ns // MILLISECOND for time_ns in times_ns]


def series(label: str, colour: str, values: Sequence[float | None], **look: object) -> Chart:
    return {"label": label, "colour": colour, "values": values, **look}


def over_time(label: str, times_ns: Iterable[int], *curves: Chart, **options: object) -> Chart:
    """The curves share these times, which the page then holds only once."""
    return {"label": label, "time": milliseconds(times_ns), "series": curves, "level": 0, **options}


def pnl(strategy: StrategyReport) -> Chart:
    curves = strategy.curves
    return over_time(
        "Net PnL over time, beside holding",
        curves.time_ns,
        series(
            "holding, but not while it was stopped" if wording.was_stopped(strategy) else "holding",
            "muted",
            curves.holding,
            width=1,
        ),
        series("before costs and funding", "amber", curves.before_costs, width=1),
        series("net PnL", "accent", curves.net_pnl, width=2),
        marks=milliseconds(
            [*(epoch.start_ns for epoch in strategy.epochs[1:]), *(stop.time_ns for stop in strategy.stops)]
        ),
        height=260,
        controls=False,
    )


def drawdown(curves: Curves) -> Chart:
    return over_time(
        "Drawdown over time",
        curves.time_ns,
        series("drawdown", "loss", curves.drawdown, shape="area"),
        height=120,
    )


def inventory(curves: Curves) -> Chart:
    long = series("long", "gain", curves.most_long, shape="area")
    return over_time(
        "The value held over time",
        curves.time_ns,
        long,
        series("short", "loss", curves.most_short, shape="area"),
    )


def legs(curves: Curves) -> Chart:
    return over_time(
        "The PnL of the long and the short leg, and the market's part, over time",
        curves.time_ns,
        series("long", "gain", curves.long_pnl or [], width=1),
        series("short", "loss", curves.short_pnl or [], width=1),
        series("market's part", "muted", curves.market, width=1),
        series("net PnL", "accent", curves.net_pnl, width=2),
    )


def health(strategy: StrategyReport) -> Chart:
    points = strategy.health
    return over_time(
        "The model's log loss and the prior's over time",
        (point.time_ns for point in points),
        series("model", "accent", [round(point.log_loss, 5) for point in points]),
        series("class prior", "muted", [round(point.prior_log_loss, 5) for point in points]),
        level=None,
        digits=4,
    )


def prices(report: Report, symbol: str, chart: PriceChart) -> Chart:
    # A tick's mid stands until the next. A candle's prices are only samples of its path.
    drawn = [
        ("price", "muted", chart.mid, "line" if report.approximate_fills else "step"),
        ("long entry", "gain", chart.long_entries, "up"),
        ("short entry", "loss", chart.short_entries, "down"),
        ("exit", "ink", chart.exits, "dot"),
    ]
    return {
        "label": f"The price of {symbol}, with entries and exits",
        "series": [
            series(
                label,
                colour,
                [price and float(f"{price:.8g}") for price in points.price],
                time=milliseconds(points.time_ns),
                shape=shape,
                width=1,
            )
            for label, colour, points, shape in drawn
            if points.time_ns
        ],
        "digits": 8,
        "height": 280,
    }
