"""What a strategy or a gate is."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from msgspec import Struct

from tickpaper.events import Trades
from tickpaper.instruments import Instrument
from tickpaper.plugins.views import FLAT_POSITION, Market, Position, Positions, WorkingOrder
from tickpaper.rows import Fill

if TYPE_CHECKING:
    from tickpaper.arrays import Array

Value = TypeVar("Value")
_BASE_MODULES = (__name__, "tickpaper.plugins.portfolio")


class Signal(Struct, frozen=True, gc=False):
    """A wish, not an order: the exposure a strategy wants, from -1 (fully short) to 1 (fully long).

    It stands until the next one, or until it expires. Giving the same signal again renews it.
    """

    exposure: float
    confidence: float = 1.0
    reason: str = ""
    stop_price: float | None = None
    take_profit_price: float | None = None
    trailing_distance: float | None = None
    expires_after_s: float | None = None


class Quotes(Struct, frozen=True):
    """The limit orders that should be working now, as rows of (price, qty). No rows cancels them all."""

    bids: Iterable[Sequence[float]] = ()
    asks: Iterable[Sequence[float]] = ()
    post_only: bool = True


class Params(Struct, frozen=True, kw_only=True):
    """Base for a plug-in's own config keys. Types and `msgspec.Meta` bounds are checked at load."""


class State(Struct, kw_only=True):
    """Base for all that a plug-in remembers. It is saved in checkpoints, so every field needs a default."""


class BarNeed(Struct, frozen=True):
    """Which closed bars a plug-in wants: `warm_up` of them at this interval, such as "15m" or "1h".

    `columns` names the optional columns that it reads, such as "open_interest". The others are NaN.
    """

    interval: str
    warm_up: int
    columns: tuple[str, ...] = ()


class Context(Protocol):
    """What a running plug-in may ask of the engine."""

    def report(self, cause: str, detail: str) -> None: ...

    def now_ns(self) -> int: ...

    def closed_bars(self, interval: str | None) -> "Array": ...

    def position(self) -> Position: ...

    def equity(self) -> float: ...

    def orders(self) -> tuple[WorkingOrder, ...]: ...


class NoAccount:
    """The context of a gate, and of a strategy outside the engine."""

    def report(self, cause: str, detail: str) -> None:
        return None

    def now_ns(self) -> int:
        return 0

    def closed_bars(self, interval: str | None) -> "Array":
        from tickpaper.bars.bar import empty_bars  # numpy is slow to import

        return empty_bars(0)

    def markets(self) -> dict[str, Any]:
        return {}

    instruments = markets

    def positions(self) -> Positions:
        return Positions()

    def position(self) -> Position:
        return FLAT_POSITION

    def equity(self) -> float:
        return 0.0

    def orders(self) -> tuple[WorkingOrder, ...]:
        return ()


class Plugin:
    """What strategies and gates share.

    A plug-in must be deterministic: no clock, no network, no unseeded randomness.
    """

    Params: type[Any] = Params
    State: type[Any] = State
    state_version = 1  # raise it when a saved State needs `upgrade_state`
    # Set these on the class, or in `setup`.
    bars: BarNeed | tuple[BarNeed, ...] | None = None
    price_only = False  # `on_book` reads only the time and the mid, so it can run on candles too
    trained_on: tuple[int, int] | None = None  # from and to, in ns; a replay that overlaps it warns

    def __init__(
        self, params: Any, instrument: Instrument, state: Any = None, context: Context | None = None
    ) -> None:
        self._context = context or NoAccount()
        self.params = params
        self.instrument = instrument
        self.state = self.State() if state is None else state
        self.setup()

    @property
    def bar_needs(self) -> tuple[BarNeed, ...]:
        return (self.bars,) if isinstance(self.bars, BarNeed) else tuple(self.bars or ())

    def defines(self, hook: str) -> bool:
        """Whether its class has a hook of that name that is not one of the empty ones here."""
        found = getattr(type(self), hook, None)
        return found is not None and getattr(found, "__module__", "") not in _BASE_MODULES

    @classmethod
    def upgrade_state(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn the fields that `version` saved into those of the next. It is called once for each step."""
        return saved

    def setup(self) -> None:
        """Build what follows from `params` and `state`, such as a model. Also runs after a restore."""

    def on_gap(self) -> None:
        """The feed missed something. The next book does not follow from the last."""

    def report(self, cause: str, detail: str) -> None:
        """Call this instead of signalling when something went wrong, such as an inference.

        Each call is counted as a refusal under `cause`, and a run of them is journalled and logged once.
        """
        self._context.report(cause, detail)

    def health(self) -> dict[str, float]:
        """Figures for monitoring. Known names: `log_loss`, `prior_log_loss`, `confidence`, `edge_bps`."""
        return {}


class Shown(Generic[Value]):
    """Reads the context's figure of the same name. A strategy that sets the name keeps its own value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, plugin: Plugin, owner: type) -> Value:
        value: Value = self if plugin is None else getattr(plugin._context, self._name)()
        return value


class Trading(Plugin):
    """What a `Strategy` and a `Portfolio` share: an account."""

    is_control = False  # a yardstick, which a loss halt would cut short
    every_s: float | None = None  # the period of `on_timer`
    example_messages: tuple[dict[str, Any], ...] = ()  # for `conform` to send
    named_symbols: tuple[str, ...] = ()  # those that it expects, so that a replay can say which it lacks
    caveat = ""  # what a replay's verdict cannot vouch for

    equity = Shown[float]()
    now_ns = Shown[int]()

    def on_fill(self, fill: Fill) -> None:
        """One of its own orders was filled, in whole or in part."""

    def check_message(self, message: dict[str, Any]) -> None:
        """Raise `InputError` to have `tickpaper send` refuse it. This must change nothing."""


class Strategy(Trading):
    """One instance for each symbol. Override the hooks you need. None leaves the last wish standing."""

    journals_every_bar = True  # or only when its signal changes

    position = Shown[Position]()
    orders = Shown[tuple[WorkingOrder, ...]]()

    def closed_bars(self, interval: str | None = None) -> "Array":
        """The latest `warm_up` bars of one of its intervals that have closed by now, oldest first."""
        return self._context.closed_bars(interval)

    def on_book(self, market: Market) -> Signal | Quotes | None:
        """A book message was applied, and the book is valid."""
        return None

    def on_trades(self, market: Market, trades: Trades) -> Signal | Quotes | None:
        return None

    def on_bar(self, market: Market, bars: "Array") -> Signal | Quotes | None:
        """A bar of its first interval closed. `bars` holds the latest `warm_up`, oldest first."""
        return None

    def on_timer(self, market: Market) -> Signal | Quotes | None:
        """At multiples of `every_s`, while the market is tradable."""
        return None

    def on_message(self, market: Market, message: dict[str, Any]) -> Signal | Quotes | None:
        return None

    def without_bars(self, reason: str) -> Signal | None:
        """In place of `on_bar`, while it is warming up or a column is missing."""
        return Signal(0.0, reason=reason)

    def foresee(self, hook: str, now_ns: int) -> tuple[Signal | None, int] | None:
        """For built-in kinds: what `on_book` or `on_bar` will answer from now on, and until when."""
        return None

    def after_close(self) -> None:
        """Without a book: every symbol's candle of this moment has closed."""


class Gate(Plugin):
    """Scales the new exposure of every strategy that lists it. It never blocks reducing a position."""

    def on_book(self, market: Market) -> None:
        """A book message was applied, and the book is valid. Runs before the strategies see it."""

    def on_bar(self, market: Market, bars: "Array") -> None:
        """A bar closed, or a backfill brought a newer one. Runs before the strategies see it."""

    def verdict(self) -> tuple[float, str]:
        """A scale from 0 (block) to 1 (let through), and the reason if it is below 1."""
        raise NotImplementedError
