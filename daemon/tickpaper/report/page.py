"""One HTML file that needs nothing else: no script, font or image from anywhere."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tickpaper import charts
from tickpaper.report import chart_data, plots, wording
from tickpaper.report.results import SIMULATED, Report

MOST_IN_DETAIL = 12
LEAST_TO_DRAW = 10  # a mean of fewer signals would be drawn as boldly as one that means something
FILTERS = (
    "number",
    "signed",
    "percent",
    "duration",
    "moment",
    "bounds",
    "verdict_name",
    "plural",
    "price",
    "spelled",
)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tickpaper.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(wording, name) for name in FILTERS}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = charts.script() + files("tickpaper.report").joinpath("templates/page.js").read_text("utf-8")
    environment.globals |= {
        "wording": wording,
        "plots": plots,
        "chart_data": chart_data,
        "SIMULATED": SIMULATED,
        "version": version("tickpaper"),
        "chart_style": Markup(charts.style()),
        "script": Markup(script),
        # The page's policy lets this one script run, and no other.
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return environment


def render(package: str, template: str, **context: object) -> str:
    return _environment(package).get_template(template).render(**context)


def report_page(report: Report, sweep_page: str = "") -> str:
    """`sweep_page` is the address of the sweep that this run is a part of."""
    return render(
        "tickpaper.report",
        "report.html",
        report=report,
        ranked=sorted(report.strategies.items(), key=lambda pair: -pair[1].net_pnl),
        sweep_page=sweep_page,
        most_in_detail=MOST_IN_DETAIL,
        least_to_draw=LEAST_TO_DRAW,
    )
