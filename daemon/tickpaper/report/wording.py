"""Figures and findings as people read them, the same in the terminal and on the page."""

from collections import Counter

from tickpaper.report.results import Caveat, Interval, Judgement, Period, Quoting, Report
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
    "mark_to_mid": "mark less mid",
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
_UNITS = (("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60))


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


def cautions(judgement: Judgement) -> list[str]:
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


def break_even(period: Period) -> str:
    """Over a few bets it would be the market's move, passed off as a fee."""
    fee_bps = period.trading.break_even_fee_bps
    enough = fee_bps is not None and period.independent_bets >= MIN_BETS_FOR_BREAK_EVEN
    return f"{number(fee_bps)} bps" if enough else MISSING


def per_fill(quoting: Quoting) -> str:
    spread, adverse = (
        signed(part / quoting.traded * 1e4) for part in (quoting.spread_earned, quoting.adverse_selection)
    )
    return (
        f"Over {plural(quoting.fills, 'fill')}, its quotes earned a spread of {spread} bps, against adverse "
        f"selection of {adverse} bps in the next {duration(quoting.horizon_s)}. Its inventory ranged from "
        f"{signed(quoting.most_short, 0)} to {signed(quoting.most_long, 0)} USDT."
    )


def reach(judgement: Judgement) -> str:
    """What an undecided run still shows. Of a model that may have seen the data, it shows nothing."""
    ratios = judgement.sharpe_interval
    if judgement.verdict != "too_little_data" or ratios is None or why_withheld(judgement.caveats):
        return ""
    return (
        f"This much data rules out an annual Sharpe ratio above {ratios.high:z,.1f} or below "
        f"{ratios.low:z,.1f}, and would usually detect an edge of {number(judgement.detectable_sharpe, 1)}."
    )


def finding(judgement: Judgement) -> str:
    return " ".join(filter(None, (judgement.reason, reach(judgement), forecast(judgement))))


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
    return f"{kind} of {length}, from {moment(report.start_ns)} to {moment(report.end_ns)} UTC."


def allowance(trials: int) -> str:
    picked = f", and for picking the best of {trials:,} tried" if trials > 1 else ""
    return f"Intervals are 95%. They allow for looking as often as you like{picked}."
