"""Figures and findings as people read them, the same in the terminal and on the page."""

from collections import Counter
from decimal import Decimal
from typing import Protocol

import msgspec

from tickpaper.report.doubts import swing
from tickpaper.report.results import (
    Caveat,
    Interval,
    Judgement,
    Period,
    Quoting,
    Report,
    Stop,
    StrategyReport,
    Trading,
    Trip,
)
from tickpaper.report.stops import STOPPED, stop_flags
from tickpaper.report.verdict import FURTHEST_FORECAST, MIN_BETS_TO_FORECAST, why_withheld
from tickpaper.units import SECOND, iso_time

MISSING = "n/a"
PARTS = {
    "mid_move": "move of the mid",
    "delay": "delay",
    "spread": "spread",
    "depth": "depth",
    "fees": "fees",
    "funding": "funding",
    "liquidation": "liquidation",
    "mark_to_mid": "mark minus mid",
}
QUOTING_PARTS = {
    "spread_earned": "spread earned",
    "adverse_selection": "adverse selection",
    "inventory": "inventory",
    "fees": "fees",
    "funding": "funding",
    "other": "other",
}
RARE_PARTS = ("liquidation", "mark_to_mid")
APPROXIMATE = "Fills are estimated from candles, so the spread, the depth and the delay are assumptions."
MIN_BETS_FOR_BREAK_EVEN = 10
MOST_TELLING_SHARPE = 10  # a run that could only detect more than this is too short to speak of ratios
INTERVAL_NAMES = {"interval": "net PnL", "beyond_market": "PnL beyond the market"}
_UNITS = (("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60))


class Troubled(Protocol):
    caveats: list[Caveat]
    stops: list[Stop]


def number(value: float | None, places: int = 2) -> str:
    return MISSING if value is None else f"{value:z,.{places}f}"


def signed(value: float | None, places: int = 2) -> str:
    return f"+{number(value, places)}" if value and round(value, places) > 0 else number(value, places)


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{round(seconds / length, 1 if seconds < 10 * length else 0):,g} {unit}"


def moment(time_ns: int) -> str:
    return iso_time(time_ns).replace("T", " ").removesuffix("Z")


def price(value: float | None) -> str:
    return MISSING if value is None else f"{Decimal(f'{value:.8g}'):,f}"


def spelled(value: object) -> str:
    """A setting's value."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def some(names: list[str], most: int = 4) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def bounds(interval: Interval) -> str:
    return f"{signed(interval.low)} to {signed(interval.high)}"


def verdict_name(verdict: str) -> str:
    return verdict.replace("_", " ")


def caveat_flags(judgement: Judgement) -> str:
    return ", ".join(dict.fromkeys(caveat.kind.replace("_", " ") for caveat in judgement.caveats))


def flags(judgement: Judgement) -> str:
    return ", ".join(filter(None, (stop_flags(judgement.stops), caveat_flags(judgement))))


def flagged_verdict(judgement: Judgement) -> str:
    name = verdict_name(judgement.verdict)
    return f"{name} ({flags(judgement)})" if flags(judgement) else name


def cautions(judgement: Troubled) -> list[str]:
    """A sentence for each cause that stopped it, and one for each caveat."""
    times, found = Counter(stop.cause for stop in judgement.stops), []
    for cause, last in {stop.cause: stop for stop in judgement.stops}.items():
        often = f" {times[cause]:,} times, last" if times[cause] > 1 else ""
        lifted = f"until {moment(last.lifted_ns)}" if last.lifted_ns else "and traded no more"
        found.append(f"Stopped: {STOPPED[cause]}{often} at {moment(last.time_ns)}, {lifted}.")
    return found + [caution(caveat) for caveat in judgement.caveats]


def caution(caveat: Caveat) -> str:
    return f"Caution: {caveat.detail}."


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def parts_shown(*periods: Period) -> dict[str, str]:
    """The breakdown's parts and their labels, without rare ones that none of these has."""
    return {
        part: label
        for part, label in PARTS.items()
        if part not in RARE_PARTS or any(getattr(period.breakdown, part) for period in periods)
    }


def break_even(period: Period, trading: Trading | None = None) -> str:
    """Of the whole, or of one symbol. Over a few bets it would be the market's move, passed off as a fee."""
    fee_bps = (trading or period.trading).break_even_fee_bps
    enough = fee_bps is not None and period.independent_bets >= MIN_BETS_FOR_BREAK_EVEN
    return f"{number(fee_bps)} bps" if enough else MISSING


def trip(one: Trip) -> str:
    until = f"to {moment(one.closed_ns)}" if one.closed_ns else "and still open"
    return f"{signed(one.net_pnl)}, {one.side} {one.symbol} from {moment(one.opened_ns)} {until}"


def lowlights(strategy: StrategyReport) -> list[str]:
    found = []
    if len(strategy.months) > 1 and strategy.trading.fills:
        month = min(strategy.months, key=strategy.months.__getitem__)
        found.append(f"Worst month: {signed(strategy.months[month])} in {month}.")
    found += [f"Worst trip: {trip(worst)}." for worst in strategy.trips.worst[:1]]
    for fall in strategy.performance.drawdowns[:1]:
        dates = f"from {moment(fall.peak_ns)} to {moment(fall.trough_ns)}"
        found.append(f"Deepest drawdown: {number(fall.depth)}, {dates}.")
    return found


def idleness(strategy: StrategyReport) -> list[str]:
    return [f"Why: {reason}." for reason in strategy.why_idle]


def per_fill(quoting: Quoting) -> str:
    spread, adverse = (
        signed(part / quoting.traded * 1e4) for part in (quoting.spread_earned, quoting.adverse_selection)
    )
    return (
        f"Over {plural(quoting.fills, 'fill')}, its quotes earned a spread of {spread} bps, against adverse "
        f"selection of {adverse} bps in the next {duration(quoting.horizon_s)}. Its inventory ranged from "
        f"{signed(quoting.most_short, 0)} to {signed(quoting.most_long, 0)} USDT."
    )


def telling_sharpes(judgement: Judgement) -> Interval | None:
    """A short run's bounds are in the hundreds, which is true and of no use."""
    detectable = judgement.detectable_sharpe
    return judgement.sharpe_interval if detectable and detectable <= MOST_TELLING_SHARPE else None


def reach(judgement: Judgement) -> str:
    """What an undecided run still shows. Of a model that may have seen the data, it shows nothing."""
    ratios = telling_sharpes(judgement)
    if judgement.verdict != "too_little_data" or ratios is None or why_withheld(judgement.caveats):
        return ""
    return (
        f"This much data rules out an annual Sharpe ratio above {ratios.high:z,.1f} or below "
        f"{ratios.low:z,.1f}, and would usually detect one of {number(judgement.detectable_sharpe, 1)}."
    )


def deciding_interval(judgement: Judgement) -> tuple[str, Interval]:
    """Its name and its ends. An edge needs both intervals, so there it is the one nearer to zero."""
    nearer = judgement.decided_by == "both" and judgement.beyond_market.low < judgement.interval.low
    if nearer or judgement.decided_by == "beyond_market":
        return INTERVAL_NAMES["beyond_market"], judgement.beyond_market
    return INTERVAL_NAMES["interval"], judgement.interval


def grounds(judgement: Judgement) -> str:
    """Which interval decided, and how."""
    if judgement.decided_by is None:
        return ""
    if judgement.decided_by == "both":
        return (
            f"Both intervals lie above zero: {bounds(judgement.interval)} on its net PnL, and "
            f"{bounds(judgement.beyond_market)} on its PnL beyond the market."
        )
    name, interval = deciding_interval(judgement)
    lies = "lies below zero" if judgement.verdict == "no_edge" else "includes zero"
    if interval.low > 0:
        lies = "is not clear of the cost of closing its positions" + " and of what its caveats allow" * any(
            swing(judgement.caveats)
        )
    return f"The interval on its {name}, {bounds(interval)}, {lies}."


def finding(judgement: Judgement) -> str:
    return " ".join(
        filter(None, (judgement.reason, grounds(judgement), reach(judgement), forecast(judgement)))
    )


def forecast(judgement: Judgement) -> str:
    if needed := judgement.data_needed:
        more = f"about {duration(needed.more_seconds)} more of trading ({plural(needed.more_bets, 'bet')})"
        found = "an edge" if needed.toward == "edge" else "that it has no edge"
        return f"If its average so far holds, {more} would show {found}."
    if why_withheld(judgement.caveats):
        return ""
    if judgement.verdict == "too_little_data" and judgement.independent_bets >= MIN_BETS_TO_FORECAST:
        return f"At this pace, even {FURTHEST_FORECAST:,} times the data would not decide it."
    return ""


def headline(report: Report) -> str:
    length = duration((report.end_ns - report.start_ns) / SECOND)
    kind = "A live run" if report.source == "live" else "A replay"
    if report.simulated:
        kind = "A simulated run" if report.source == "live" else "A simulated replay"
    inputs = f" Input: {some(report.inputs)}." if report.inputs else ""
    return f"{kind} of {length}, from {moment(report.start_ns)} to {moment(report.end_ns)} UTC.{inputs}"


def thinned(until_ns: int) -> str:
    return (
        f"Retention has thinned the journal until {moment(until_ns)}. The money and the verdict cover the "
        "whole run; signals, markouts and unfilled orders are counted from then on. "
        "Before it, price charts and the list of drawdowns are coarser."
    )


def was_stopped(period: Period) -> bool:
    """For good, or until someone lifted it. The benchmarks leave that time out."""
    return any(stop.cause != "daily_loss" for stop in period.stops)


def allowance(trials: int) -> str:
    picked = f", and for picking the best of {trials:,} tried" if trials > 1 else ""
    return f"Intervals are 95%. They allow for looking as often as you like{picked}."
