"""A strategy's settings as flat config keys, for showing and comparing."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from tickpaper.settings import Terms

_PINNED = re.compile(
    r"^models/([0-9a-f]{8})[0-9a-f]{56}/(.+)"
)  # a file that is kept by the hash of its content


def flat_settings(stored: str) -> dict[str, Any]:
    """Keys that came after the version that stored them get their defaults."""
    terms = msgspec.to_builtins(msgspec.json.decode(stored, type=Terms))
    feed = {key: value for key, value in terms.items() if key not in ("strategy", "gates")}
    tables = {"": terms["strategy"], "gates.": terms["gates"], "feed.": feed}
    return {key: value for prefix, table in tables.items() for key, value in _leaves(table, prefix)}


def _leaves(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            # In a config, a plug-in's own parameters stand beside its other keys.
            yield from _leaves(value, prefix if key == "params" else f"{prefix}{key}.")
        elif value is not None:
            yield (
                f"{prefix}{key}",
                _PINNED.sub(r"\2 (content \1)", value) if isinstance(value, str) else value,
            )
