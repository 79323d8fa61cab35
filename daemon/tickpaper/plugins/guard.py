"""The one guard around every hook, which keeps a plug-in's faults from spreading."""

import operator
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from tickpaper.instruments import Instrument
from tickpaper.plugins.answers import finite_health, is_lazy, settled
from tickpaper.plugins.api import BarNeed, Context, Plugin, Signal
from tickpaper.plugins.checks import check_declarations
from tickpaper.plugins.faults import Hang, as_text, describe, is_ctrl_c
from tickpaper.plugins.state import UNSAVED, SavedState, save_state
from tickpaper.plugins.warden import Warden
from tickpaper.settings import PluginSettings

Kind = TypeVar("Kind", bound=Plugin)
Answer = TypeVar("Answer")

MAX_REPORTS = 1000  # from one call
MAX_REPORTED_CAUSE = 200


class Plugins(Protocol):
    """Where the engine gets its instances. `saved` is None for a fresh start."""

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None,
        context: Context | None,
    ) -> Kind: ...


class _Eventful(NamedTuple):
    answer: object
    error: BaseException | None


def _ignore(*_: str) -> None:
    return None


class Guard(Generic[Kind]):
    """Owns one instance of a plug-in, and makes every call to it. Its first fault drops it.

    `key` is the plug-in's place in the config, such as "strategies.mine".
    """

    patience_s = 8.0  # for one call. What is left of ten seconds is for one that resists.

    def __init__(
        self,
        warden: Warden,
        key: str,
        symbol: str = "",
        on_failure: Callable[[str], None] = _ignore,
        on_report: Callable[[str, str], None] = _ignore,
    ) -> None:
        self.plugin: Kind | None = None
        self.bar_needs: tuple[BarNeed, ...] = ()
        self.key = key
        self.is_stand_in = self.has_health = False
        self.in_engine = copy_context().run  # for money that is worked out while a hook is running
        self._enter = warden.entrance(key)
        self._warden, self._symbol = warden, symbol
        self._on_failure, self._on_report = on_failure, on_report
        self._news: list[tuple[str, str] | Hang] = []  # of the call in hand

    @property
    def bar_need(self) -> BarNeed | None:
        return self.bar_needs[0] if self.plugin is not None and self.bar_needs else None

    def start(self, create: Callable[[], Kind], is_stand_in: bool = False) -> None:
        """A stand-in is the engine's own code, which is neither timed nor interrupted."""

        def setup() -> tuple[Kind, tuple[BarNeed, ...]]:
            plugin = create()
            check_declarations(plugin)
            self.has_health = is_stand_in or plugin.defines("health") or "health" in vars(plugin)
            return plugin, plugin.bar_needs

        self.is_stand_in = is_stand_in
        self._enter = operator.call if is_stand_in else self._warden.entrance(self.key)
        self.plugin, self.bar_needs = self.call(setup) or (None, ())

    def stop(self) -> None:
        self.plugin = None

    def fail(self, cause: str) -> None:
        self.plugin = None
        self._on_failure(cause)

    def call(self, hook: Callable[..., Answer], *arguments: Any) -> Answer | None:
        """None if it failed."""
        answer: Answer
        try:
            answer = self.run(hook, *arguments) if self._warden.is_alert else self._enter(hook, *arguments)
            if answer is not None and type(answer) is not Signal and is_lazy(answer):
                answer = self.run(settled, answer)
        except BaseException as error:
            self._conclude(hook, error)
            return None
        return answer if not self._news or self._conclude(hook, None) else None

    @property
    def can_peek(self) -> bool:
        return not (self.is_stand_in or self._warden.is_alert or self._warden.watcher)

    def peek(self, hook: Callable[..., object], *arguments: Any) -> object:
        """Make a call ahead of its turn. If it did more than answer, what it gives must be handed back."""
        try:
            answer = self._enter(hook, *arguments)
        except BaseException as error:
            return _Eventful(None, error)
        return _Eventful(answer, None) if self._news else answer

    def hand_back(self, peeked: object) -> None:
        """The next `call` gives this, and does not run the hook again."""
        enter = self._enter

        def enter_once(*_: object) -> object:
            self._enter = enter
            if type(peeked) is not _Eventful:
                return peeked
            if peeked.error:
                raise peeked.error
            return peeked.answer

        self._enter = enter_once

    def ask(self, question: Callable[[Kind], Answer], otherwise: Callable[[str], Answer]) -> Answer:
        """For what monitoring asks too. That is not on the tape, so a fault here must change nothing."""
        if self.plugin is None:
            return otherwise("it has failed")
        try:
            answer = self.run(question, self.plugin)
        except BaseException as error:
            cause = self._cause(question, error)
        else:
            cause = self._cause(question, None) if self._news else None
        self._news.clear()
        return answer if cause is None else otherwise(cause)

    def run(self, hook: Callable[..., Answer], *arguments: Any) -> Answer:
        """Raises what the plug-in raises."""
        if self._warden.is_alert and not self.is_stand_in:
            self._warden.admit(self.key, self._symbol, hook)
        return self._enter(hook, *arguments)  # type: ignore[no-any-return]

    def report(self, cause: object, detail: object) -> None:
        """It counts once the hook returns, since a replay does not make a call that never did."""
        if len(self._news) < MAX_REPORTS:
            self._news.append((as_text(cause, MAX_REPORTED_CAUSE), as_text(detail)))

    def note_hang(self, hang: Hang) -> None:
        """The call then fails even if the plug-in catches this."""
        self._news.append(hang)

    def on_gap(self) -> None:
        if self.plugin is not None:
            self.call(self.plugin.on_gap)

    def show_instrument(self, instrument: Instrument) -> None:
        if self.plugin is not None:
            self.call(setattr, self.plugin, "instrument", instrument)

    def health(self) -> dict[str, float]:
        return self.ask(finite_health, lambda fault: {}) if self.has_health else {}

    def save(self) -> SavedState | None:
        """A State that could not be restored is left out, so that everyone else's checkpoint is kept."""

        def leave_out(cause: str) -> SavedState:
            self._warden.note_unsaved(self.key, cause)
            return UNSAVED

        return None if self.plugin is None else self.ask(save_state, leave_out)

    def _cause(self, hook: object, error: BaseException | None) -> str | None:
        """Why the call in hand failed, if it did."""
        if error is not None and is_ctrl_c(error):
            raise error
        if hang := next((each for each in (*self._news, error) if isinstance(each, Hang)), None):
            self._news.clear()
            self._warden.note_interruption(self.key, self._symbol, hook, describe(hang))
            return describe(hang)
        return None if error is None else describe(error)

    def _conclude(self, hook: object, error: BaseException | None) -> bool:
        """Passes on what the call reported, and its failure. Returns whether it went well."""
        cause = self._cause(hook, error)
        reports, self._news = self._news, []
        for report in reports:
            assert isinstance(report, tuple)
            self._on_report(*report)
        if cause is not None:
            self.fail(cause)
        return cause is None
