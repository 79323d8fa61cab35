"""One HTML file that needs nothing else: no script, font or image from anywhere."""

from collections.abc import Iterable
from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from tickpaper.report import charts, wording
from tickpaper.report.results import SIMULATED, Interval, Report

MOST_IN_DETAIL = 12
LEAST_TO_DRAW = 10  # a mean of fewer signals would be drawn as boldly as one that means something


def ruler(intervals: Iterable[Interval]) -> tuple[float, float]:
    """The offset and scale that put these intervals, and zero, between 0 and 100."""
    ends = [0.0, *(end for interval in intervals for end in (interval.low, interval.high))]
    scale = 100 / (max(ends) - min(ends) or 1)
    return -min(ends) * scale, scale


def render(package: str, template: str, **context: object) -> str:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tickpaper.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "signed", "percent", "duration", "moment", "bounds", "verdict_name", "plural"):
        environment.filters[name] = getattr(wording, name)
    environment.globals |= {"wording": wording, "charts": charts, "ruler": ruler, "SIMULATED": SIMULATED}
    return environment.get_template(template).render(version=version("tickpaper"), **context)


def report_page(report: Report) -> str:
    ranked = sorted(report.strategies.items(), key=lambda pair: -pair[1].net_pnl)
    return render(
        "tickpaper.report",
        "report.html",
        report=report,
        ranked=ranked,
        most_in_detail=MOST_IN_DETAIL,
        least_to_draw=LEAST_TO_DRAW,
    )
