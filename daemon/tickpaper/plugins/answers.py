"""A plug-in's answers as plain values, so that none of its code runs once its hook has returned."""

import math
from itertools import islice
from typing import Any

from tickpaper.plugins.api import Plugin, Quotes
from tickpaper.plugins.faults import as_text

MAX_ROWS = 1_000  # more than may rest, and an endless generator ends here
MAX_FIGURES = 256
MAX_NAME = 200
_PLAIN = (list, tuple)


def is_lazy(answer: object) -> bool:
    """Whether it holds rows of quotes that may be worked out only as they are read."""
    if isinstance(answer, Quotes):
        return type(answer.bids) not in _PLAIN or type(answer.asks) not in _PLAIN
    return isinstance(answer, dict) and any(
        isinstance(each, Quotes) and is_lazy(each) for each in answer.values()
    )


def settled(answer: Any) -> Any:
    if isinstance(answer, Quotes):
        return Quotes(_rows(answer.bids), _rows(answer.asks), answer.post_only)
    return {key: settled(wish) for key, wish in answer.items()} if isinstance(answer, dict) else answer


def finite_health(plugin: Plugin) -> dict[str, float]:
    figures = islice(plugin.health().items(), MAX_FIGURES)
    return {as_text(name, MAX_NAME): float(value) for name, value in figures if math.isfinite(float(value))}


def _rows(rows: Any) -> Any:
    """What has no rows is left for the executor to refuse."""
    return list(islice(rows, MAX_ROWS)) if hasattr(rows, "__iter__") else rows
