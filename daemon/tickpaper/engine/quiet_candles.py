"""Plays a run of candles, passing quickly over the steps at which no trader has anything to do.

Nothing is decided here. Each step that may matter goes through the engine as ordinary events.
"""

from bisect import bisect_right
from functools import partial

from tickpaper.arrays import Array
from tickpaper.clock import Clock
from tickpaper.engine.calm import LOUD, Calm, Driven
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.quiet_hooks import QuietHook
from tickpaper.engine.trader import Trader
from tickpaper.market.market import MOST_STEPS_AT_ONCE
from tickpaper.plugins.api import BarNeed
from tickpaper.runs.candles import CandleBlock, CandleRun
from tickpaper.units import NEVER

LONGEST_REST = 16  # closes that go by before quiet is looked for again, where there has been none


def play_candles(engine: Driven, run: CandleRun) -> None:
    first_block, first_step = run.members[0]
    times = first_block.step_ns[first_step : first_step + run.steps].tolist()
    step, rest, next_try = 0, 0, 1  # the first step may open the feeds
    while step < run.steps:
        if step >= next_try and (first_step + step) & 1:
            engine.advance(times[step])
            reached = _Stretch(engine, run, times, step).play()
            rest = 0 if reached > step else min(2 * rest + 1, LONGEST_REST)
            step, next_try = reached, reached + 2 * (rest // 2)
            if step == run.steps:
                break
        for event in run.events_at(step):
            engine.handle(event)
        step += 1


class _Member:
    """One symbol in a stretch. Steps are counted from the start of the run."""

    def __init__(self, feed: SymbolFeed, block: CandleBlock, first_step: int, step: int) -> None:
        self.feed, self.market, self.block, self.first_step = feed, feed.market, block, first_step
        self.calm = Calm()
        self.on_bars: list[tuple[QuietHook, BarNeed]] = []
        self.on_books: list[QuietHook] = []
        self.renewed: list[Trader] = []
        self._step = step
        self._row = (first_step + step) >> 1

    def find_calm(self, now_ns: int) -> None:
        feed, calm = self.feed, self.calm
        if feed.acting_after_close or not feed.bars.is_following(self.block.tables):
            return calm.end_at(LOUD)
        hooks = {trader: self._spare_on_book(trader, now_ns) for trader in feed.traders}
        for reader, need in feed.bars.readers():
            if need.interval not in self.block.tables:
                continue
            if isinstance(reader, Trader) and self._spare_on_bar(reader, need, now_ns):
                hooks[reader] = "on_bar" if self._is_at_every_close(need) else ""
            else:
                calm.end_at(self._next_close_ns(need))
        for trader, hook in hooks.items():
            if trader.exchange.state.in_flight or trader.owes_an_exit():
                calm.end_at(LOUD)
            is_renewed = bool(hook) and trader.executor.state.given_by == hook
            calm.heed_account(trader, is_renewed)
            self.renewed += [trader] * is_renewed
        return None

    def first_notable_step(self, stop: int) -> int:
        calm, first = self.calm, self.first_step
        bounds = (calm.until_ns, calm.low, calm.high, calm.mark_low, calm.mark_high)
        return (
            self.market.first_notable_step(self.block.candles, first + self._step, first + stop, *bounds)
            - first
        )

    def advance(self, step: int) -> None:
        """Take the steps before this one."""
        block, first = self.block, self.first_step
        self.feed.pass_candles(block.candles, first + self._step, first + step)
        self._step, self._row = step, (first + step) >> 1
        for interval, counts in block.counts.items():
            self.feed.bars.skip_to(block.tables[interval], counts.item(self._row))

    def windows(self, need: BarNeed, closes: int) -> Array:
        """The bars from which its windows at the next so many closes are cut."""
        count = self.block.counts[need.interval].item(self._row)
        return self.block.tables[need.interval].shown(
            count + 1 - need.warm_up, count + closes, tuple(need.columns)
        )

    def track_closes(self, clock: Clock) -> None:
        self.market.track_closes(self.block.candles, self.first_step + self._step, clock.now_ns)

    def _spare_on_book(self, trader: Trader, now_ns: int) -> str:
        """Returns the name of the hook if it has one."""
        if not trader.hears_book:
            return ""
        if trader.bar_need or not trader.guard.can_peek:
            self.calm.end_at(LOUD)
        elif not self.calm.heed_foresight(trader, "on_book", now_ns):
            self.on_books.append(QuietHook(trader, "on_book"))
        return "on_book"

    def _spare_on_bar(self, trader: Trader, need: BarNeed, now_ns: int) -> bool:
        """Whether the closes of its bars can pass quietly."""
        if trader.inputs or trader.timeframes.others or not trader.guard.can_peek:
            return False
        self.calm.end_at(
            self.feed.bars.usable_until_ns(need, self.block.tables[need.interval], MOST_STEPS_AT_ONCE)
        )
        if self.calm.heed_foresight(trader, "on_bar", now_ns):
            return self._is_at_every_close(need) or trader.executor.state.expires_ns == NEVER
        if self._is_at_every_close(need):
            self.on_bars.append((QuietHook(trader, "on_bar"), need))
        return self._is_at_every_close(need)

    def _is_at_every_close(self, need: BarNeed) -> bool:
        counts = self.block.counts[need.interval]
        return bool(counts.item(-1) - counts.item(0) == len(counts) - 1)

    def _next_close_ns(self, need: BarNeed) -> int:
        close_ns, count = (
            self.block.tables[need.interval].close_ns,
            self.block.counts[need.interval].item(self._row),
        )
        return int(close_ns.item(count)) if count < len(close_ns) else NEVER


class _Stretch:
    """From a close on, for as long as nothing is due."""

    def __init__(self, engine: Driven, run: CandleRun, times: list[int], step: int) -> None:
        self._engine, self._clock, self._times, self._step = engine, engine.clock, times, step
        self._is_alone = run.is_alone
        self._members = [
            _Member(engine.feeds[block.symbol], block, first, step)
            for block, first in run.members
            if block.symbol in engine.feeds
        ]

    def play(self) -> int:
        """Returns the first step that it has not taken."""
        engine, times, start, members = self._engine, self._times, self._step, self._members
        end = self._first_notable_step()
        if end == start:
            return start
        has_hooks = any(member.on_bars or member.on_books for member in members)
        for member in members if has_hooks else ():
            member.market.before_volatility = partial(member.track_closes, self._clock)
        while True:
            stop = bisect_right(times, engine.sample_ns, self._step, end)
            step = self._ask_hooks(stop) if has_hooks else stop
            for member in members:
                member.advance(step)
            if self._step == start < step and not self._is_alone:
                for feed in engine.feeds.values():
                    feed.market.leave_open(times[step - 1])
            self._step, self._clock.now_ns = step, times[max(step - 1, start)]
            if step < stop or step == end or self._sample_matters():
                break
        self._finish(start)
        return self._step

    def _first_notable_step(self) -> int:
        times, step = self._times, self._step
        end = min(len(times), step + MOST_STEPS_AT_ONCE)
        for member in self._members:
            member.calm.end_at(self._clock.due_ns)
            member.find_calm(times[step])
            if (end := member.first_notable_step(end)) == step:
                break
        return end

    def _sample_matters(self) -> bool:
        """A halt must find each signal as it stands, since it may close the position at once."""
        self._renew()
        return self._engine.advance(self._times[self._step])

    def _ask_hooks(self, stop: int) -> int:
        """At each close before `stop`. Returns the first at which an answer matters."""
        start, clock, times = self._step, self._clock, self._times
        closes = (
            range(start + (self._members[0].first_step + start + 1) % 2, stop, 2) if self._members else ()
        )
        prices = [
            (member.market, member.block.closes, (member.first_step + start) >> 1) for member in self._members
        ]
        asks: list[tuple[QuietHook, Array | None, int]] = []
        for member in self._members:
            asks += [(hook, member.windows(need, len(closes)), need.warm_up) for hook, need in member.on_bars]
            asks += [(hook, None, 0) for hook in member.on_books]
        rows = asks[0][0].trader.account.rows
        for turn, step in enumerate(closes):
            clock.now_ns = time_ns = times[step]
            journalled = len(rows)
            for market, own_closes, row in prices:
                market.time_ns = time_ns
                market.mid = market.mark = own_closes[row + turn]
            for hook, bars, count in asks:
                if not (
                    hook.ask_of_book()
                    if bars is None
                    else hook.ask_of_bars(bars[turn : turn + count], time_ns, hook.trader.market.mid)
                ):
                    del rows[journalled:]
                    _hand_back([each for each, *_ in asks], hook)
                    return step
        return stop

    def _renew(self) -> None:
        closed = (self._members[0].first_step + self._step) % 2 if self._members else 0
        for member in self._members:
            for trader in member.renewed:
                trader.executor.renew(self._times[self._step - 1 - closed])

    def _finish(self, start: int) -> None:
        if self._step > start:
            self._renew()
        for member in self._members:
            member.market.before_volatility = None
            for hook, _ in member.on_bars:
                hook.trader.bars_in_hand = None


def _hand_back(hooks: list[QuietHook], last_asked: QuietHook) -> None:
    for hook in hooks[: hooks.index(last_asked) + 1]:
        hook.hand_back()
