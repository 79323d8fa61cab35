"""Mistakes in what a plug-in declares, found when the config loads."""

from numbers import Integral, Real

from msgspec import Struct, inspect

from tickpaper.bars.bar import INTERVALS_NS, MAX_WARM_UP, OPTIONAL_COLUMNS, PRICE_COLUMNS
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed, Plugin, Trading
from tickpaper.validation import suggest

SHORTEST_TIMER_S, LONGEST_TIMER_S = 0.001, 1e8


def check_declarations(plugin: Plugin) -> None:
    bars = plugin.bars
    listed = bars if isinstance(bars, tuple | list) else [bars] if bars else []
    if not all(isinstance(need, BarNeed) for need in listed):
        raise InputError(f'`bars` cannot be {bars!r:.80}; write bars = tickpaper.BarNeed("1h", 100)')
    for need in plugin.bar_needs:
        _check_need(need)
    if len({need.interval for need in listed}) < len(listed):
        raise InputError("`bars` lists an interval more than once")
    if len(listed) > 1 and not isinstance(plugin, Trading):
        raise InputError("only a strategy can have bars of several intervals")
    every_s = getattr(plugin, "every_s", None) if plugin.defines("on_timer") else None
    if every_s is not None and not (
        isinstance(every_s, Real) and SHORTEST_TIMER_S <= float(every_s) <= LONGEST_TIMER_S
    ):
        raise InputError(f"every_s cannot be {every_s!r:.40}; give seconds, from {SHORTEST_TIMER_S}")
    match plugin.trained_on:
        case None | (Integral(), Integral()):
            pass
        case other:
            raise InputError(f"trained_on cannot be {other!r:.80}; give two times, in nanoseconds since 1970")


def check_class(kind: type[Plugin]) -> None:
    for name in ("Params", "State"):
        own = getattr(kind, name)
        if not (isinstance(own, type) and issubclass(own, Struct)):
            raise InputError(f"its {name} must be a class, written as `class {name}(tickpaper.{name})`")
    try:
        inspect.type_info(kind.Params)
    except (TypeError, NameError) as error:
        raise InputError(f"its Params have a type that a config cannot give: {error}") from None


def _check_need(need: BarNeed) -> None:
    if not isinstance(need.interval, str) or need.interval not in INTERVALS_NS:
        mend = suggest(str(need.interval), INTERVALS_NS)
        raise InputError(f"there is no bar interval {need.interval!r}; {mend}")
    if not isinstance(need.warm_up, Integral) or not 1 <= need.warm_up <= MAX_WARM_UP:
        raise InputError(f"it wants {need.warm_up!r} bars of warm-up, and the range is 1 to {MAX_WARM_UP}")
    if not isinstance(need.columns, tuple | list):
        raise InputError(f'a BarNeed\'s columns cannot be {need.columns!r:.80}; write ("open_interest",)')
    for column in need.columns:
        if column not in (*PRICE_COLUMNS, *OPTIONAL_COLUMNS):
            raise InputError(f"bars have no column {column!r}; {suggest(str(column), OPTIONAL_COLUMNS)}")
