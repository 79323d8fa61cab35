"""Features on the book, and the strategy that is fed named inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tickpaper.arrays import Array
from tickpaper.errors import InputError
from tickpaper.plugins.api import Plugin, Signal, Strategy
from tickpaper.plugins.views import Market
from tickpaper.units import NEVER


class SymbolOnly(NamedTuple):
    """A feature's `instrument`. A dataset is made without the contract's terms, and must not differ."""

    symbol: str


class Features(Plugin):
    """What features on the book and on bars share."""


class BookFeatures(Features):
    """Set `names`, and write `on_book`. One instance serves all that use it in a symbol."""

    names: Sequence[str] = ()

    def on_book(self, market: Market) -> Sequence[float] | None:
        """A value for each name, or None while they are not known. Runs before gates and strategies."""
        raise InputError("BookFeatures must define `on_book(self, market)`")


class InputNeed(NamedTuple):
    """Columns of a dataset: on bars of `interval`, or else on each book message."""

    names: Sequence[str]
    interval: str | None = None
    window: int = 1
    definitions: Mapping[str, str] = {}  # the hash that each feature plug-in had in training, if known


class ModelStrategy(Strategy):
    """Set `input_need`, on the class or in `setup`, and write `on_inputs`."""

    input_need: InputNeed | None = None
    has_model = True
    _read_rows: Callable[[], Array | None] | None = None

    def on_inputs(self, market: Market, rows: Array) -> Signal | None:
        """Every input is known. `rows` is [window, inputs], oldest first."""
        raise InputError("a ModelStrategy must define `on_inputs(self, market, rows)`")

    def connect(self, read_rows: Callable[[], Array | None]) -> None:
        """For the engine, which also sets `bars` to those that the inputs read."""
        self._read_rows = read_rows

    def on_book(self, market: Market) -> Signal | None:
        return None if self.bars else self._decide(market)

    def on_bar(self, market: Market, bars: Array) -> Signal | None:
        return self._decide(market)

    def foresee(self, hook: str, now_ns: int) -> tuple[None, int] | None:
        is_idle = hook == "on_book" and self.bars and type(self).on_book is ModelStrategy.on_book
        return (None, NEVER) if is_idle else None

    def _decide(self, market: Market) -> Signal | None:
        rows = self._read_rows() if self._read_rows else None
        return None if rows is None else self.on_inputs(market, rows)
