"""Plays a run of candles, passing quickly over the steps at which no trader has anything to do.

Nothing is decided here. Each step that may matter goes through the engine as ordinary events.
"""

from bisect import bisect_left, bisect_right
from functools import partial

from tickpaper.clock import Clock
from tickpaper.engine.calm import LOUD, Calm, Driven
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.quiet_hooks import QuietHooks
from tickpaper.engine.trader import Trader
from tickpaper.events import Candle
from tickpaper.market.market import MOST_STEPS_AT_ONCE
from tickpaper.plugins.api import BarNeed
from tickpaper.runs.candles import CandleBlock, CandleRun
from tickpaper.units import DAY, NEVER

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
        self.on_bars: list[tuple[Trader, BarNeed]] = []
        self.on_books: list[Trader] = []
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
                hooks[reader] = "on_bar" if need.interval in self.block.close_with_each else ""
            else:
                calm.end_at(self._next_close_ns(need))
        for trader, hook in hooks.items():
            if trader.exchange.state.in_flight or trader.owes_an_exit():
                calm.end_at(LOUD)
            if trader.account.state.halt == "daily_loss":
                calm.end_at((now_ns + DAY - 1) // DAY * DAY)
            is_renewed = bool(hook) and trader.executor.state.given_by == hook
            calm.heed_account(trader)
            calm.end_at(trader.executor.idle_until_ns(is_renewed))
            self.renewed += [trader] * is_renewed
        return None

    def first_notable_step(self, stop: int) -> int:
        calm, first = self.calm, self.first_step
        bounds = (calm.until_ns, calm.low, calm.high, calm.mark_low, calm.mark_high)
        return (
            self.market.first_notable_step(self.block.candles, first + self._step, first + stop, *bounds)
            - first
        )

    def funding_steps(self, stop: int) -> list[int]:
        steps, first = self.block.funding_steps, self.first_step
        within = steps[bisect_left(steps, first + self._step) : bisect_left(steps, first + stop)]
        return [step - first for step in within]

    def candle_at(self, step: int) -> Candle:
        return self.block.candle((self.first_step + step) >> 1)

    def advance(self, step: int) -> None:
        """Take the steps before this one."""
        block, first = self.block, self.first_step
        self.feed.pass_candles(block.candles, first + self._step, first + step)
        self._step, self._row = step, (first + step) >> 1
        for interval, counts in block.counts.items():
            self.feed.bars.skip_to(block.tables[interval], counts.item(self._row))

    def add_hooks(self, hooks: QuietHooks, clock: Clock, count: int) -> None:
        """For the next so many closes."""
        block = self.block
        hooks.follow(self.market, block.closes[self._row : self._row + count])
        for trader, need in self.on_bars:
            known = block.counts[need.interval].item(self._row)
            bars = block.tables[need.interval].shown(
                known + 1 - need.warm_up, known + count, tuple(need.columns)
            )
            hooks.add(trader, bars, need.warm_up)
        for trader in self.on_books:
            hooks.add(trader)
        self.market.before_volatility = partial(self._track_closes, clock)

    def _track_closes(self, clock: Clock) -> None:
        self.market.track_closes(self.block.candles, self.first_step + self._step, clock.now_ns)

    def _spare_on_book(self, trader: Trader, now_ns: int) -> str:
        """Returns the name of the hook if it has one."""
        if not trader.hears_book:
            return ""
        if trader.bar_need or not trader.guard.can_peek:
            self.calm.end_at(LOUD)
        elif not self.calm.heed_foresight(trader, "on_book", now_ns):
            self.on_books.append(trader)
        return "on_book"

    def _spare_on_bar(self, trader: Trader, need: BarNeed, now_ns: int) -> bool:
        """Whether the closes of its bars can pass quietly."""
        if trader.inputs or not trader.guard.can_peek:
            return False
        if trader.timeframes.others:
            self.calm.end_at(trader.timeframes.ready_until_ns(now_ns))
        self.calm.end_at(
            self.feed.bars.usable_until_ns(need, self.block.tables[need.interval], MOST_STEPS_AT_ONCE)
        )
        is_at_every_close = need.interval in self.block.close_with_each
        if self.calm.heed_foresight(trader, "on_bar", now_ns):
            return is_at_every_close or trader.executor.state.expires_ns == NEVER
        if is_at_every_close:
            self.on_bars.append((trader, need))
        return is_at_every_close

    def _next_close_ns(self, need: BarNeed) -> int:
        close_ns, count = (
            self.block.tables[need.interval].close_ns,
            self.block.counts[need.interval].item(self._row),
        )
        return int(close_ns.item(count)) if count < len(close_ns) else NEVER


class _Stretch:
    """From a close on, for as long as nothing is due. Only the prices move until something needs more."""

    def __init__(self, engine: Driven, run: CandleRun, times: list[int], step: int) -> None:
        self._engine, self._clock, self._times, self._start = engine, engine.clock, times, step
        self._is_alone = run.is_alone
        self._members = [
            _Member(engine.feeds[block.symbol], block, first, step)
            for block, first in run.members
            if block.symbol in engine.feeds
        ]
        self._hooks: QuietHooks | None = None

    def play(self) -> int:
        """Returns the first step that it has not taken."""
        start, end = self._start, self._first_notable_step()
        if end == start:
            return start
        if any(member.on_bars or member.on_books for member in self._members):
            closes = self._times[start:end:2]
            self._hooks = QuietHooks(self._clock, closes)
            for member in self._members:
                member.add_hooks(self._hooks, self._clock, len(closes))
        reached = self._play_until(end)
        for member in self._members:
            member.market.before_volatility = None
        return reached

    def _first_notable_step(self) -> int:
        times, step = self._times, self._start
        end = min(len(times), step + MOST_STEPS_AT_ONCE)
        for member in self._members:
            member.calm.end_at(self._clock.due_ns)
            member.find_calm(times[step])
            if (end := member.first_notable_step(end)) == step:
                break
        return end

    def _play_until(self, end: int) -> int:
        """From each sample of equity, or settlement of funding, to the next."""
        engine, times, hooks, start = self._engine, self._times, self._hooks, self._start
        prices = [(member.market, member.block.step_price, member.first_step - 1) for member in self._members]
        funding = sorted({end}.union(*(member.funding_steps(end) for member in self._members)), reverse=True)
        step, stop = start, funding.pop()
        while True:
            step = bisect_right(times, engine.sample_ns, step, stop)
            if hooks and (turn := hooks.ask_until(turns := (step - start + 1) // 2)) < turns:
                step = end = start + 2 * turn
            if step == end:
                break
            if times[step] > engine.sample_ns:
                for market, step_price, before in prices:
                    market.mark = step_price.item(before + step)
                if not engine.sample_quietly(times[step]):
                    self._catch_up(step)
                    if engine.advance(times[step]):
                        return step
            if step == stop:
                if not self._settle(step):
                    break
                stop = funding.pop()
        self._catch_up(step)
        return step

    def _settle(self, step: int) -> bool:
        """The funding of this close. Returns whether the calm still holds."""
        self._clock.now_ns, holds = self._times[step], True
        for member in self._members:
            member.market.mark = (candle := member.candle_at(step)).close
            member.feed.settle_funding(candle)
            for trader in member.feed.traders:
                holds &= not trader.monitor.has_outgrown_bands
        return holds

    def _catch_up(self, step: int) -> None:
        """Take the steps before this one. A halt must find each signal as it stands."""
        times, start = self._times, self._start
        if self._hooks:
            self._hooks.catch_up()
        for member in self._members:
            member.advance(step)
        self._clock.now_ns = times[max(step - 1, start)]
        if step == start:
            return
        for member in self._members:
            for trader in member.renewed:
                trader.executor.renew(times[step - 1 - (step - 1 - start) % 2])
        for feed in () if self._is_alone else self._engine.feeds.values():
            feed.market.leave_open(times[step - 1])
