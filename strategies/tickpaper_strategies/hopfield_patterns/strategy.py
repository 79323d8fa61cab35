"""Waits for a formation's neckline to break, then trades its conventional direction."""

from typing import Annotated

from msgspec import Meta, Struct, field, structs

import tickpaper
from tickpaper import Array, BarNeed, Market, Signal
from tickpaper.bars import INTERVALS_NS, bar_close_ns
from tickpaper.serving import try_inference
from tickpaper_strategies.hopfield_patterns.formations import Formation, is_new, lay_over
from tickpaper_strategies.hopfield_patterns.scanner import ScanParams, scanner_for

Bars = Annotated[int, Meta(ge=1, le=10_000)]

NO_PATTERN = Signal(0.0, reason="no pattern")
LONGEST_EXPIRY_S = 9e8


class Trade(Struct, frozen=True):
    formation: Formation
    stop_price: float
    take_profit_price: float | None
    until_ns: int

    def ending(self, high: float, low: float, now_ns: int) -> str | None:
        side, target = self.formation.side, self.take_profit_price
        worst, best = (low, high) if side > 0 else (high, low)
        if side * (worst - self.stop_price) <= 0:
            return "reached its stop"
        if target is not None and side * (best - target) >= 0:
            return "reached its target"
        return "was held long enough" if now_ns >= self.until_ns else None


class HopfieldPatterns(tickpaper.Strategy):
    """Finds chart patterns in the closes, and trades each one's break with the stop beyond the formation."""

    class Params(ScanParams, frozen=True):
        interval: str | None = None  # by default the model's; a shape is the same at any interval
        wait_bars: Bars | None = None  # for the break; by default half the formation's length
        hold_bars: Bars | None = None  # by default the formation's length
        stop_margin: Annotated[float, Meta(ge=0, le=10)] = 0.05  # in heights of the formation
        take_profit: Annotated[float, Meta(ge=0, le=100)] = 1.0  # likewise; 0 for none
        min_height_bps: Annotated[float, Meta(ge=0, le=10_000)] = 20.0  # a lower one could not pay its fees

    class State(tickpaper.State):
        recent: list[Formation] = field(default_factory=list)
        waiting: list[Formation] = field(default_factory=list)
        trade: Trade | None = None
        formations: int = 0

    params: Params
    state: State

    def setup(self) -> None:
        self._scanner = scanner_for(self.params)
        self._interval = self.params.interval or self._scanner.contract.interval or "1h"
        self.bars = BarNeed(self._interval, self._scanner.span)
        self.trained_on = self._scanner.contract.trained_on

    def on_bar(self, market: Market, bars: Array) -> Signal:
        state = self.state
        self._look_for_formation(bars)
        if not (state.waiting or state.trade):
            return NO_PATTERN
        open_ns, high, low, close = (bars[name][-1].item() for name in ("open_ns", "high", "low", "close"))
        now_ns, idle = bar_close_ns(open_ns, self._interval), NO_PATTERN
        if state.trade and (ending := state.trade.ending(high, low, now_ns)):
            idle, state.trade = Signal(0.0, reason=f"{state.trade.formation.pattern} {ending}"), None
        state.waiting = [each for each in state.waiting if self._still_stands(each, high, low, open_ns)]
        for formation in [each for each in state.waiting if each.is_broken_by(close)]:
            state.waiting.remove(formation)
            if state.trade is None or state.trade.formation.side != formation.side:
                state.trade = self._plan(formation, close, now_ns)
        if state.trade:
            return self._signal(state.trade, now_ns)
        if state.waiting and idle is NO_PATTERN:
            latest = state.waiting[-1]
            return Signal(
                0.0, reason=f"{latest.pattern}: waiting for a break of {latest.neckline[-1][1]:.6g}"
            )
        return idle

    def health(self) -> dict[str, float]:
        trade = self.state.trade
        return {"formations": self.state.formations} | (
            {"confidence": trade.formation.correlation} if trade else {}
        )

    def _look_for_formation(self, bars: Array) -> None:
        matches = try_inference(self.report, lambda: self._scanner.scan(bars["close"][None]))
        if not matches:
            return
        match = matches[0]
        state, found = self.state, lay_over(match, self._scanner.templates[match.pattern], bars)
        if is_new(found, state.recent, bars["open_ns"][0]):
            state.formations += 1
            if (found.high / found.low - 1) * 10_000 >= self.params.min_height_bps:
                state.waiting.append(found)
        else:
            # It is still forming, so the wait for its break starts again. Its first neckline stands.
            state.waiting = [
                structs.replace(each, last_open_ns=found.last_open_ns) if found.repeats(each) else each
                for each in state.waiting
            ]

    def _stop_price(self, formation: Formation) -> float:
        margin = self.params.stop_margin * (formation.high - formation.low)
        return (
            max(formation.low - margin, formation.low / 100)
            if formation.side > 0
            else formation.high + margin
        )

    def _still_stands(self, formation: Formation, high: float, low: float, open_ns: int) -> bool:
        wait_ns = (self.params.wait_bars or formation.length // 2) * INTERVALS_NS[self._interval]
        worst = low if formation.side > 0 else high
        failed = formation.side * (worst - self._stop_price(formation)) < 0
        return open_ns <= formation.last_open_ns + wait_ns and not failed

    def _plan(self, formation: Formation, close: float, now_ns: int) -> Trade:
        params = self.params
        target = close + formation.side * params.take_profit * (formation.high - formation.low)
        until_ns = now_ns + (params.hold_bars or formation.length) * INTERVALS_NS[self._interval]
        wanted = params.take_profit and target > 0
        return Trade(formation, self._stop_price(formation), target if wanted else None, until_ns)

    def _signal(self, trade: Trade, now_ns: int) -> Signal:
        """The same on every bar but for its expiry, which ends the trade on time even if bars stop coming."""
        formation = trade.formation
        return Signal(
            formation.side,
            max(formation.correlation, 0.0),
            f"{formation.pattern} over {formation.length} bars",
            trade.stop_price,
            trade.take_profit_price,
            expires_after_s=min((trade.until_ns - now_ns) / 1e9, LONGEST_EXPIRY_S),
        )
