"""Takes inputs off the bus, through the engine, and into the next batch for the tape."""

import asyncio
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping

from tickpaper import events
from tickpaper.bybit.frames import DECODERS_BY_START, START_BYTES, Reply, decode_frame
from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.events import Event
from tickpaper.service.bus import Bus
from tickpaper.service.slow_plugins import Meter, SlowPlugins
from tickpaper.storage.recorder import Batch
from tickpaper.storage.schema.tape import encode_record
from tickpaper.storage.snapshot import save_engine
from tickpaper.storage.tape import OWN_RECORD, TAPE_FORMAT, decode_record
from tickpaper.storage.versions import versions
from tickpaper.units import NEVER, SECOND

INPUTS_PER_TURN = 500  # then the sockets and timers get theirs
TURN_NS = SECOND // 20  # they get it after this long too, since a plug-in may be slow
MAX_UNWRITTEN_LINES = 100_000
BEHIND_NS = SECOND
CAUGHT_UP_NS = SECOND // 10
NEWLINE = ord("\n")  # bytes are searched for a number much faster than for bytes
PULSE_EVERY_S = 0.25
WARY_FOR_S = 0.5
LATENCY_BOUNDS_NS = [round(base * 10**power) for power in range(4, 10) for base in (1, 2.5, 5)]

_quick_decoder = DECODERS_BY_START.get


def _decode_other(time_ns: int, frame: bytes) -> Event | Reply | None:
    if frame.startswith(OWN_RECORD):
        raise ValueError("it poses as one of tickpaper's own records")
    return decode_frame(time_ns, frame)


class Intake:
    """The only caller of the daemon's engine. It owns the lines that are not on the tape yet."""

    def __init__(self, engine: Engine, bus: Bus, simulated: bool, meters: Mapping[str, Meter]) -> None:
        self.engine = engine
        self._findings = engine.warden.findings
        self._slow_plugins = SlowPlugins(meters, time.monotonic())
        self._simulated = simulated
        self.on_reply: Callable[[Reply], None] = lambda reply: None
        self.frames = self.bad_frames = self.inputs = self.file_bytes = 0
        self.last_bad_frame = ""
        self.latency_counts = [0] * (len(LATENCY_BOUNDS_NS) + 1)
        self.latency_sum_ns = 0
        self._bus = bus
        self._lines: list[bytes] = []
        self._pulse_s, self._wary_until_s = math.inf, 0.0
        self._failure: BaseException | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_pulse())
            await self._keep_draining()

    async def _keep_pulse(self) -> None:
        while True:
            self._note_pulse()
            await asyncio.sleep(PULSE_EVERY_S)

    async def _keep_draining(self) -> None:
        bus = self._bus
        bus.on_frames = self._take_at_once
        while True:
            if not bus.queue and not self._failure:
                bus.arrival.clear()
                await bus.arrival.wait()
            if self._failure:
                raise self._failure
            self._take_turn()
            if bus.queue:
                # If the disk is behind, let the bus fill.
                await asyncio.sleep(0.01 if len(self._lines) >= MAX_UNWRITTEN_LINES else 0)

    def _take_at_once(self) -> None:
        """From the socket's own callback, since waking the task would add to a frame's delay."""
        bus = self._bus
        if not bus.arrival.is_set():  # else the task is at work, or about to be
            self._take_turn()
            if bus.queue or self._failure:
                bus.arrival.set()

    def _take_turn(self) -> None:
        """A failure is kept for the task to raise, since a socket would take it for a fault of the link."""
        try:
            if len(self._lines) < MAX_UNWRITTEN_LINES:
                self.drain(INPUTS_PER_TURN, TURN_NS)
        except BaseException as error:
            self._failure = error

    def drain(self, most: int, for_ns: int = NEVER) -> None:
        bus, queue = self._bus, self._bus.queue
        now_ns, counts, take_frame = bus.now_ns, self.latency_counts, self._take_frame
        if self._findings:
            self.stop_plugins(self.engine.warden.take_findings())
        if not queue:
            return
        began_ns = now_ns()
        self._watch_backlog(queue[0][0], began_ns)
        until_ns = began_ns + for_ns
        for _ in range(min(len(queue), most)):
            time_ns, item = queue.popleft()
            self.inputs += 1
            if isinstance(item, bytes):
                bus.queued_bytes -= len(item)
                take_frame(time_ns, item)
                latency_ns = now_ns() - time_ns
                counts[bisect_left(LATENCY_BOUNDS_NS, latency_ns)] += 1
                self.latency_sum_ns += latency_ns
                if time_ns + latency_ns > until_ns:
                    break
            else:
                self.record(item)

    def stop_plugins(self, findings: Iterable[events.HookInterrupted | events.PluginStopped]) -> None:
        for key, cause in {finding.key: finding.cause for finding in findings}.items():
            self.record(events.PluginStopped(self.engine.clock.now_ns, key, cause))

    def record(self, event: Event) -> None:
        """The engine gets what the tape will give back, not the original, so the two cannot differ."""
        payload = encode_record(event)
        decoded = decode_record(event.time_ns, payload)
        assert isinstance(decoded, Event)
        self.engine.handle(decoded)
        self._tape(event.time_ns, payload)

    def begin_file(self) -> None:
        """What a tape file needs in order to be replayed without those before it."""
        engine, time_ns = self.engine, self.engine.clock.now_ns
        self.file_bytes = 0
        self.record(events.TapeHeader(time_ns, TAPE_FORMAT, versions(), self._simulated))
        self.record(events.Instruments(time_ns, tuple(engine.instruments.values())))
        if engine.settings.universe and engine.roster.ranking:
            self.record(events.Ranking(time_ns, engine.roster.ranking))
        for feed in engine.feeds.values():
            if feed.market.tradable(time_ns) or feed.bars.series:
                self.record(feed.carryover(time_ns))

    def take_batch(self, checkpoint: bool, ends_file: bool) -> Batch:
        if self._failure:
            raise self._failure  # the engine may have rows from an input that is not on the tape
        engine = self.engine
        saved = save_engine(engine) if checkpoint or ends_file else None
        if self._findings:
            self.stop_plugins(engine.warden.take_findings())
            saved = saved and save_engine(engine)
        lines, self._lines = self._lines, []
        self.file_bytes += sum(map(len, lines))
        accounts = summarise_accounts(engine) if lines else []
        return Batch(engine.clock.now_ns, lines, engine.take_rows(), accounts, saved, ends_file)

    def _take_frame(self, time_ns: int, frame: bytes) -> None:
        self.frames += 1
        try:
            decoded = _quick_decoder(frame[:START_BYTES], _decode_other)(time_ns, frame)
        except (ValueError, RecursionError) as error:
            self.bad_frames += 1
            self.last_bad_frame = str(error)[:200]
            return self.record(events.BadFrame(time_ns, self.last_bad_frame, frame))
        if isinstance(decoded, Event):
            self.engine.handle(decoded)
        elif decoded is not None:
            self.on_reply(decoded)
        # In valid JSON a newline is only spacing.
        return self._tape(time_ns, frame.replace(b"\n", b" ") if NEWLINE in frame else frame)

    def _tape(self, time_ns: int, payload: bytes) -> None:
        """For an input that has been handled. A call that hung in it goes first, to warn a replay."""
        if not self._findings:
            return self._lines.append(b"%d %b\n" % (time_ns, payload))
        findings = self.engine.warden.take_findings()
        for call in findings:
            if type(call) is events.HookInterrupted:
                self._tape(call.time_ns, encode_record(call))
        self._tape(time_ns, payload)
        return self.stop_plugins(findings)

    def _watch_backlog(self, oldest_ns: int, now_ns: int) -> None:
        """The brake goes in ahead of the queue, since it is the queued frames that are late."""
        self._note_pulse()
        braking = "backlog" in self.engine.brakes
        waited_ns = now_ns - oldest_ns
        behind = waited_ns > (CAUGHT_UP_NS if braking else BEHIND_NS) or self._pulse_s < self._wary_until_s
        if behind != braking:
            self.record(events.Brake(oldest_ns, "backlog", behind))
        if verdict := self._slow_plugins.review(
            self._pulse_s, self.engine.clock.now_ns, behind, len(self._bus.queue)
        ):
            self.record(verdict)

    def _note_pulse(self) -> None:
        """Frames that waited in the socket while we stood still get fresh receive times, but are as late."""
        now_s = time.monotonic()
        if now_s - self._pulse_s > BEHIND_NS / SECOND:
            self._wary_until_s = now_s + WARY_FOR_S
        self._pulse_s = now_s
