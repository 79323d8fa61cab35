"""A comparison in words and tables, the same in the terminal and on the page."""

from collections.abc import Iterator

from tickpaper.report import chart_data, wording
from tickpaper.report.compare.results import Comparison, Pair, Run, Shared
from tickpaper.report.page import render
from tickpaper.report.summary import Table
from tickpaper.report.wording import bounds, number, signed
from tickpaper.units import SECOND

NO_SHARED_TIME = "They share no time, so their PnL cannot be compared. Replay both on the same input."
SAME_SETTINGS = "Their settings are the same."


def describe(run: Run) -> str:
    kind = "a live run" if run.source == "live" else f"a replay of {wording.some(run.inputs)}"
    fills = ", with fills estimated from candles" * run.approximate_fills
    unpaired = f" Not compared: {wording.some(run.unpaired)}." if run.unpaired else ""
    return f"{run.folder}, {kind}{fills}.{unpaired}"


def title(pair: Pair) -> str:
    return pair.a if pair.a == pair.b else f"{pair.a} in A, and {pair.b} in B"


def finding(shared: Shared) -> str:
    length = wording.duration((shared.end_ns - shared.start_ns) / SECOND)
    start, end = map(wording.moment, (shared.start_ns, shared.end_ns))
    span = f"Over the {length} that they share, from {start} to {end},"
    difference = shared.difference
    if shared.ahead == "same":
        return f"{span} they made the same: {signed(shared.a.net_pnl)}."
    made = f"B made {number(abs(difference.estimate))} {'more' if difference.estimate > 0 else 'less'} than A"
    if shared.ahead != "unknown":
        meaning = f"so {shared.ahead.upper()} is ahead by more than luck explains"
    elif difference.low > 0 or difference.high < 0:
        meaning = "but the doubts below could reverse that"
    else:
        meaning = "so luck could explain it"
    return f"{span} {made}. The interval on B minus A is {bounds(difference)}, {meaning}."


def parting(shared: Shared) -> str:
    if shared.parts_at is None:
        return "Their signals, fills and costs agree."
    largest = max(shared.stages, key=lambda name: abs(shared.stages[name].pnl))
    money = f" The largest part of the difference is in the {largest}." if largest != shared.parts_at else ""
    return f"They first differ in their {shared.parts_at}.{money}"


def cautions(pair: Pair) -> Iterator[str]:
    yield from pair.notes
    for letter, outcome in (("A", pair.shared.a), ("B", pair.shared.b)) if pair.shared else ():
        yield from (f"{letter}: {caution}" for caution in wording.cautions(outcome))


def settings(pair: Pair) -> Table:
    return ["setting", "A", "B"], [
        [key, *("not set" if value is None else wording.spelled(value) for value in (setting.a, setting.b))]
        for key, setting in pair.settings.items()
    ]


def outcomes(shared: Shared) -> Table:
    return ["run", "net PnL", "fills", "fees", "funding"], [
        [letter, signed(one.net_pnl), number(one.fills, 0), number(one.fees), signed(one.funding)]
        for letter, one in (("A", shared.a), ("B", shared.b))
    ]


def chart(shared: Shared) -> chart_data.Chart:
    curves = shared.curves
    return chart_data.over_time(
        "Both runs' net PnL, and their difference, over time",
        curves.time_ns,
        chart_data.series(
            "B minus A", "muted", [round(b - a, 4) for a, b in zip(curves.a, curves.b, strict=True)], width=1
        ),
        chart_data.series("A", "amber", curves.a),
        chart_data.series("B", "accent", curves.b),
        height=280,
    )


def comparison_page(comparison: Comparison) -> str:
    helpers = (describe, title, finding, parting, cautions, settings, outcomes, chart)
    return render(
        "tickpaper.report",
        "compare.html",
        comparison=comparison,
        NO_SHARED_TIME=NO_SHARED_TIME,
        SAME_SETTINGS=SAME_SETTINGS,
        **{helper.__name__: helper for helper in helpers},
    )
