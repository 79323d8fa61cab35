"""The report's main findings as tables and sentences, for a terminal."""

from collections.abc import Iterator

from tickpaper.report import wording
from tickpaper.report.results import Period, Report
from tickpaper.report.wording import duration, number, percent, signed

Table = tuple[list[str], list[list[str]]]


def _periods(report: Report) -> Iterator[tuple[str, Period]]:
    for name, strategy in report.strategies.items():
        yield name, strategy
        if len(strategy.epochs) > 1:
            yield from ((f"{name}, epoch {epoch.epoch}", epoch) for epoch in strategy.epochs)


def _marked(period: Period, interval: str) -> str:
    mark = "*" if period.decided_by in (interval, "both") else " "
    return f"{wording.bounds(getattr(period, interval))} {mark}"


def verdicts(report: Report) -> Table:
    header = ["strategy", "verdict", "net PnL", "interval", "beyond market", "bets", "holding"]
    return header, [
        [
            name,
            wording.flagged_verdict(period),
            signed(period.net_pnl),
            _marked(period, "interval"),
            _marked(period, "beyond_market"),
            number(period.independent_bets, 0),
            signed(period.comparisons.holding),
        ]
        for name, period in _periods(report)
    ]


def money(report: Report) -> Table:
    periods = list(_periods(report))
    parts = wording.parts_shown(*(period for _, period in periods))
    header = ["strategy", *parts.values()]
    return header, [
        [name, *(signed(getattr(period.breakdown, part)) for part in parts)] for name, period in periods
    ]


def quoting(report: Report) -> Table:
    return ["strategy", *wording.QUOTING_PARTS.values()], [
        [name, *(signed(getattr(period.quoting, part)) for part in wording.QUOTING_PARTS)]
        for name, period in _periods(report)
        if period.quoting
    ]


def legs(report: Report) -> Table:
    return ["portfolio's leg", "mean exposure", "net PnL", "market's part", "beyond market"], [
        [
            f"{name}, {side}",
            signed(leg.mean_exposure, 0),
            *map(signed, (leg.net_pnl, leg.market, leg.beyond_market)),
        ]
        for name, period in _periods(report)
        if period.legs
        for side, leg in (("long", period.legs.long), ("short", period.legs.short))
    ]


def trading(report: Report) -> Table:
    header = ["strategy", "round trips", "won", "profit factor", "drawdown", "Sharpe", "break-even fee"]
    return header, [
        [
            name,
            number(period.trading.round_trips, 0),
            percent(period.trading.win_rate),
            number(period.trading.profit_factor),
            number(period.performance.max_drawdown),
            number(period.performance.sharpe),
            wording.break_even(period),
        ]
        for name, period in _periods(report)
    ]


def explanations(report: Report) -> Iterator[str]:
    for name, strategy in report.strategies.items():
        standing = "" if strategy.standing == "trading" else f" ({strategy.standing})"
        yield f"{name}{standing}: {wording.finding(strategy)}"
        yield from (f"  {line}" for line in (*wording.idleness(strategy), *wording.lowlights(strategy)))
        if strategy.quoting:
            yield f"  {wording.per_fill(strategy.quoting)}"
        yield from (f"  {caution}" for caution in wording.cautions(strategy))
        for lever, advice in strategy.break_even.advice.items() if strategy.break_even else ():
            yield f"  Break-even {lever}: {advice}"


def footnotes(report: Report) -> Iterator[str]:
    yield f"In USDT. A * marks the interval that decided. {wording.allowance(report.trials)}"
    if any(map(wording.was_stopped, report.strategies.values())):
        yield "Holding leaves out the time in which a strategy was stopped."
    if report.thinned_until_ns:
        yield wording.thinned(report.thinned_until_ns)
    if report.approximate_fills:
        yield wording.APPROXIMATE
    for symbol, gaps in report.outages.gaps.items():
        if gaps.count:
            yield f"{symbol} had {wording.plural(gaps.count, 'gap')}, of {duration(gaps.total_s)} in all."
