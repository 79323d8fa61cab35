"""Matplotlib figures as inline SVG that takes its colours and type from the page."""

import io
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Each stands for the style sheet's variable of the same name, so that charts follow the dark scheme.
INK, MUTED, RULE, ACCENT, GAIN, LOSS, AMBER = (f"#00000{index}" for index in range(1, 8))
_VARIABLES = dict(enumerate(("ink", "muted", "rule", "accent", "gain", "loss", "amber"), 1))
VERDICT_COLOURS = {"edge": GAIN, "no_edge": LOSS, "too_little_data": AMBER}

WIDE, HALF = 10.4, 5.0  # inches
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tickpaper",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    "date.converter": "concise",
    "timezone": "UTC",
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("color", MUTED), ("major.size", 0))},
}


def chart(draw: Callable[Concatenate[Figure, Arguments], str]) -> Callable[Arguments, Markup]:
    """`draw` fills the figure, and returns what a screen reader should say of it."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        out = io.StringIO()
        with matplotlib.rc_context(STYLE):
            figure = Figure((HALF, 2.7), layout="constrained")
            label = draw(figure, *args, **kwargs)
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(out, format="svg", transparent=True, metadata=blank)
        size, body = out.getvalue().partition("<svg")[2].split(">", 1)
        body = re.sub(r"(?<=: )#00000([1-7])", lambda found: f"var(--{_VARIABLES[int(found[1])]})", body)
        view_box = size.split('viewBox="')[1].split('"')[0]
        return Markup('<svg role="img" aria-label="{}" viewBox="{}">').format(label, view_box) + Markup(body)

    return render


def legend_above(axes: Any) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2, borderpad=0)


def zero_line(axes: Any) -> None:
    axes.axhline(0, color=MUTED, linewidth=0.8)
