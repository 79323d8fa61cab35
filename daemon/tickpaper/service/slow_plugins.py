"""Whether a plug-in is why the engine is behind."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from tickpaper.events import PluginSlow, PluginStopped

REVIEW_EVERY_S = 1.0
# A plug-in is blamed for the time that it takes while the engine is behind. These are amounts of blame.
NAMED_AT_S = 1.0
STOPPED_AT_S = 10.0
QUICK_STOPPED_AT_S = 60.0  # for one whose calls are quick, since a burst of frames passes by itself
QUICK_CALL_S = 0.002
MOST_AT_ONCE_S = 5.0  # so that one pause of the whole machine cannot stop it
FORGIVEN_SHARE = 0.05  # of the time that passes


class Meter(Struct):
    seconds: float = 0.0
    calls: int = 0


class SlowPlugins:
    """Owns the blame. It goes to the slowest plug-in alone, and only while plug-ins take most of the time."""

    def __init__(self, meters: Mapping[str, Meter], now_s: float) -> None:
        self._meters = meters
        self._reviewed_s = now_s
        self._seen: dict[str, Meter] = defaultdict(Meter)
        self._blame: dict[str, float] = {}
        self._named: set[str] = set()
        self._was_behind, self._waited = False, 0

    def review(
        self, now_s: float, time_ns: int, is_behind: bool, waiting: int
    ) -> PluginSlow | PluginStopped | None:
        """`waiting` counts the inputs in the queue. While they get fewer, nobody is blamed."""
        self._was_behind |= is_behind
        passed_s = now_s - self._reviewed_s
        if passed_s < REVIEW_EVERY_S:
            return None
        was_behind, self._was_behind, self._reviewed_s = self._was_behind, False, now_s
        used = self._used_since_last()
        self._forgive(FORGIVEN_SHARE * passed_s)
        is_catching_up, self._waited = waiting < self._waited, waiting
        if not was_behind or is_catching_up or sum(meter.seconds for meter in used.values()) < passed_s / 2:
            return None
        key = max(used, key=lambda key: used[key].seconds)
        seconds, each_s = used[key].seconds, used[key].seconds / max(used[key].calls, 1)
        self._blame[key] = self._blame.get(key, 0.0) + min(seconds, MOST_AT_ONCE_S)
        figures = f"{each_s * 1000:.3g} ms a call, and {min(seconds / passed_s, 1):.0%} of the engine's time"
        if self._blame[key] >= (QUICK_STOPPED_AT_S if each_s < QUICK_CALL_S else STOPPED_AT_S):
            del self._blame[key]
            return PluginStopped(time_ns, key, f"it kept the engine behind, taking {figures}")
        if self._blame[key] >= NAMED_AT_S and key not in self._named:
            self._named.add(key)
            return PluginSlow(
                time_ns,
                key,
                f"it keeps the engine behind, taking {figures}; it will be disabled if that lasts",
            )
        return None

    def _used_since_last(self) -> dict[str, Meter]:
        seen, now = (
            self._seen,
            {key: Meter(each.seconds, each.calls) for key, each in list(self._meters.items())},
        )
        self._seen = defaultdict(Meter, now)
        return {
            key: Meter(each.seconds - seen[key].seconds, each.calls - seen[key].calls)
            for key, each in now.items()
        }

    def _forgive(self, seconds: float) -> None:
        self._blame = {key: blame - seconds for key, blame in self._blame.items() if blame > seconds}
        self._named &= self._blame.keys()
