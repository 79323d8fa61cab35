"""The running service: its tasks, and the order in which things become durable and then visible."""

import asyncio
import gc
import itertools
import signal
import statistics
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import structlog
from msgspec import structs

from tickpaper import events
from tickpaper.bybit import frames
from tickpaper.bybit.stream import Stream
from tickpaper.config.file import blamed_on
from tickpaper.config.schema import DEFAULT_SYMBOLS, Config
from tickpaper.plugins.guarded_load import load_pinned
from tickpaper.plugins.inputs import input_symbols
from tickpaper.service import control
from tickpaper.service.backfill import Backfill
from tickpaper.service.board import Board
from tickpaper.service.book_watch import BookWatch
from tickpaper.service.bus import Bus, ReceiveClock
from tickpaper.service.intake import LATENCY_BOUNDS_NS, Intake
from tickpaper.service.judge import Judge
from tickpaper.service.logs import configure_logging, log_rows
from tickpaper.service.notify.courier import Recipient, read_recipients
from tickpaper.service.notify.notifier import Notifier
from tickpaper.service.operator import Operator
from tickpaper.service.plugin_watch import PluginWatch
from tickpaper.service.rest_sync import RestSync
from tickpaper.service.retrainer import Retrainer
from tickpaper.service.status import Status
from tickpaper.service.status_reader import StatusReader
from tickpaper.service.systemd import notify_systemd
from tickpaper.service.universe import UniverseSync
from tickpaper.service.web import serve_http
from tickpaper.settings import BrokerSettings, Settings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import pin_files, pinned_in
from tickpaper.storage.recorder import Batch, Recorder
from tickpaper.storage.recovery import recover
from tickpaper.storage.repair.resume import is_stand_in
from tickpaper.storage.schema.tape import StoredRestatedAccount, StoredRestatement
from tickpaper.storage.snapshot import save_engine
from tickpaper.units import DAY, SECOND

OBJECTS_BETWEEN_COLLECTIONS = 700  # few, so that each collection is a short wait for a frame
SWITCH_INTERVAL_S = 0.0002  # how long a scrape or the writer may keep a frame waiting for the interpreter
TICK_S = 0.1
FOLLOW_EVERY_TICKS = 20  # drops a removed symbol once its positions are closed
COMMIT_EVERY_S = 0.1
THIN_FOR_S = 0.01  # after each commit, while there are old rows
STATUS_EVERY_S = 0.5
STATUS_S_PER_SYMBOL = 0.01  # with many symbols it is built less often, since frames wait meanwhile
MAX_FILE_BYTES = 512 * 1024 * 1024  # before compression; a start skips through up to this much
LAG_SAMPLES = 20
REPEAT_WARNING_S = 600
LATE_FOR_S = 60  # a delay that hovers about the latency is one long warning, and not many short ones

SimulatedClock = Callable[[], int]  # given only with a simulated market, which it keeps time with

log = structlog.get_logger()


def _named_symbols(settings: Settings) -> set[str]:
    return set(settings.symbols or ()) | input_symbols(settings)


class Daemon:
    """Owns the engine, the config in force, and every task of the running service."""

    def __init__(
        self,
        config: Config,
        folder: StateFolder,
        journal: Journal,
        simulated: SimulatedClock | None,
        watch: PluginWatch,
    ) -> None:
        self.config = config
        if simulated:
            journal.set_facts(simulated=1)  # for good: its accounts hold simulated money from now on
        self._simulated = bool(journal.facts().get("simulated"))
        self._log_constants: dict[str, object] = {"market": "simulated"} if self._simulated else {}
        self._folder = folder
        configure_logging(config.log.level, **self._log_constants)
        self._recipients = read_recipients(config.notify, config.path)

        settings = self.pin(config)  # first, since it also mends a copy that recovery will need
        self.engine, new_rows, restated = recover(
            folder, journal, lambda why: log.warning("recovery", detail=why)
        )
        watch.end_recovery()
        self._watch = watch
        log_rows(new_rows)
        self._clock = ReceiveClock(self.engine.clock.now_ns, simulated)
        self.bus = Bus(self._clock)
        self.rest_sync = RestSync(config.feed.rest_url, self.engine, self.bus)
        self._intake = Intake(self.engine, self.bus, self._simulated, watch.meters)
        self._universe = UniverseSync(self.rest_sync, self.engine, self.bus)
        self._recorder = Recorder(folder, journal)
        if config.storage.retention_days:
            self._recorder.compact()
        self._status_reader = StatusReader(self.engine, watch.meters)
        self._operator = Operator(self)
        self._retrainer = Retrainer(self, folder)
        self._notifier = Notifier(folder)
        self._stream: Stream | None = None
        self._stopping = asyncio.Event()
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        self._lags: deque[float] = deque(maxlen=LAG_SAMPLES)
        self._next_delay_warning_at = self._late_until = 0.0
        self._unchecked: Settings | None = None
        self._naming_files: object = None
        self._bad_frames = 0
        self._started_ns = self.bus.now_ns()
        self._checkpointed_at = self._rotated_at = time.monotonic()
        self._open_tape(settings, restated)
        self.board = Board(self._status())
        self._heed(self.board.status)  # so that a full disk brakes ahead of the first frame

    def pin(self, config: Config) -> Settings:
        settings = config.settings
        if not settings.symbols and not settings.universe:
            settings = structs.replace(settings, symbols=DEFAULT_SYMBOLS)
        settings = pin_files(settings, self._folder)
        load_pinned(settings, self._folder.path)
        return settings

    async def adopt(self, config: Config, settings: Settings, recipients: list[Recipient]) -> None:
        """Run on an edited config from now on. Nothing changes if one of its symbols does not exist."""
        known = self.engine.instruments.keys() | self.engine.wanted_symbols()
        if new_symbols := _named_symbols(settings) - known:
            with blamed_on(f"{config.path}: feed.symbols"):
                fetched = await self.rest_sync.fetch_instruments(new_symbols)
            self.bus.publish(events.Instruments, fetched)
        self.rest_sync.suspicion.set()  # a symbol that comes back may have changed meanwhile
        self.config = config
        self._notifier.configure(config.notify, recipients, self.board, self.bus.now_ns())
        self._configure(settings, is_reload=True)
        await self.settled()
        configure_logging(config.log.level, **self._log_constants)

    def stop(self) -> None:
        self._stopping.set()

    async def settled(self) -> None:
        """Returns once all that is on the bus now has been handled, written and shown."""
        done = asyncio.get_running_loop().create_future()
        self._waiters.append((self._intake.inputs + len(self.bus.queue), done))
        await done

    async def run(self, alongside: Callable[["Daemon"], Awaitable[None]] | None = None) -> None:
        """If any task fails, all are cancelled and the error ends the process."""
        loop = asyncio.get_running_loop()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop_signal, self.stop)
        loop.add_signal_handler(signal.SIGHUP, self._operator.hangup.set)
        with ExitStack() as stack:
            address = stack.enter_context(serve_http(lambda: self.config.metrics, self.board, self._folder))
            stack.callback(self._recorder.close)
            listener = control.Listener(self._folder, self._operator.serve)
            stack.callback(listener.close)
            await listener.open()
            judge = Judge(self._folder, self.board)
            self._notifier.configure(self.config.notify, self._recipients, self.board, self._started_ns)
            stack.callback(self._notifier.stop)
            log.info("started", state_dir=str(self._folder.path), status_page=address)
            notify_systemd("READY=1")
            gc.freeze()  # what exists now lives as long as we do, so collections need not walk it
            gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
            sys.setswitchinterval(SWITCH_INTERVAL_S)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._commit_until_stopped())
                jobs = [
                    self._intake.run(),
                    listener.keep_open(),
                    self._follow_market(),
                    self._operator.reload_on_hangup(),
                    self._status_reader.keep_looking(),
                    self._retrainer.run(),
                    judge.run(),
                ]
                running = [tasks.create_task(job) for job in jobs]
                if alongside:
                    running.append(tasks.create_task(alongside(self)))  # type: ignore[arg-type]
                await self._stopping.wait()
                notify_systemd("STOPPING=1")
                for task in running:
                    task.cancel()
            self.bus.publish(events.Stopped)
            self._intake.drain(len(self.bus.queue))
            await self._commit(checkpoint=True, ends_file=True, show=True)
        log.info("stopped")

    def _configure(self, settings: Settings, is_reload: bool = False) -> None:
        """Call it once their symbols are known to exist."""
        self._unchecked = None
        self.bus.publish(events.Configure, settings, is_reload)

    def _open_tape(self, settings: Settings, restated: dict[str, StoredRestatedAccount]) -> None:
        intake, now_ns = self._intake, self._started_ns
        self._recorder.write(Batch(now_ns, [], [], [], save_engine(self.engine), ends_file=False))
        findings = self.engine.warden.take_findings()
        if culprit := self._watch.culprit:
            log.error("plugin_disabled", plugin=culprit.key, detail=culprit.cause)
            findings.append(events.PluginStopped(now_ns, culprit.key, culprit.cause))
        if restated:  # first, or the time that has passed would be journalled with the wrong accounts
            intake.record(StoredRestatement(self.engine.clock.now_ns, restated))
        intake.record(events.Started(now_ns))
        intake.begin_file()
        intake.stop_plugins(findings)
        # A mistyped symbol must not cost an earlier run its positions and what it has learned.
        if self.engine.instruments and not self.engine.instruments.keys() >= _named_symbols(settings):
            self._unchecked = settings
        else:
            intake.record(events.Configure(now_ns, settings))
        self._note_files_in_use()
        self._write(intake.take_batch(checkpoint=bool(restated), ends_file=False))

    async def _follow_market(self) -> None:
        engine, rest_sync = self.engine, self.rest_sync
        async with asyncio.TaskGroup() as tasks:
            self._stream = stream = Stream(self.config.feed.ws_url, self.bus, tasks)
            self._intake.on_reply = stream.on_reply
            tasks.create_task(self._tick(stream, BookWatch(engine, stream, rest_sync, self.bus, tasks)))
            tasks.create_task(rest_sync.catch_up_on_funding())
            tasks.create_task(Backfill(rest_sync, engine, self.bus).run())
            with blamed_on(f"{self.config.path}: feed.symbols"):
                await rest_sync.refresh_instruments(
                    lambda: (
                        _named_symbols(self._unchecked)
                        if self._unchecked
                        else engine.wanted_symbols() | _named_symbols(engine.settings)
                    )
                )
            if self._unchecked:
                self._configure(self._unchecked)
            tasks.create_task(self._universe.run())
            await rest_sync.keep_instruments_fresh(lambda: self.config.feed.instruments_every_s)

    async def _tick(self, stream: Stream, watch: BookWatch) -> None:
        engine, bus = self.engine, self.bus
        changes_seen = -1
        for tick in itertools.count():
            if step_ns := self._clock.follow_wall():
                effect = "followed" if step_ns > 0 else "receive times run on ahead of it"
                log.warning("wall_clock_stepped", seconds=round(step_ns / SECOND, 1), effect=effect)
            now_ns = bus.now_ns()
            if now_ns >= min(engine.clock.due_ns, engine.sample_ns) or "backlog" in engine.brakes:
                bus.publish(events.Timer)
            if engine.roster.changes != changes_seen or tick % FOLLOW_EVERY_TICKS == 0:
                changes_seen = engine.roster.changes
                stream.follow(self._wanted_topics(), self.config.feed.timeout_s)
            watch.check()
            await asyncio.sleep(TICK_S)

    def _wanted_topics(self) -> dict[str, tuple[str, ...]]:
        engine, wanted = self.engine, {}
        for symbol in () if self._unchecked else engine.wanted_symbols().union(self._universe.lingering):
            if (known := engine.instruments.get(symbol)) and known.trading and not is_stand_in(known):
                intervals = engine.feeds[symbol].bars.intervals if symbol in engine.feeds else ()
                wanted[symbol] = frames.topics(symbol, engine.settings.depth, intervals)
        return wanted

    async def _commit_until_stopped(self) -> None:
        """Never cancelled on a clean stop, so that a write is not left half done."""
        while not self._stopping.is_set():
            await asyncio.sleep(COMMIT_EVERY_S)
            storage, now = self.config.storage, time.monotonic()
            rotate = (
                now - self._rotated_at >= storage.rotate_every_s
                or self._intake.file_bytes > MAX_FILE_BYTES
                or self._recorder.needs_new_file
            )
            checkpoint = rotate or now - self._checkpointed_at >= storage.checkpoint_every_s
            self._rotated_at = now if rotate else self._rotated_at
            self._checkpointed_at = now if checkpoint else self._checkpointed_at
            status_every_s = min(max(STATUS_EVERY_S, STATUS_S_PER_SYMBOL * len(self.engine.feeds)), 2)
            show = bool(self._waiters) or now - self.board.posted_at >= status_every_s
            await self._commit(checkpoint, rotate, show)

    async def _commit(self, checkpoint: bool, ends_file: bool, show: bool) -> None:
        intake = self._intake
        batch, inputs = intake.take_batch(checkpoint, ends_file), intake.inputs
        status = self._status() if show else None
        if show or checkpoint:
            self._note_files_in_use()
        if ends_file:
            intake.begin_file()
        await asyncio.to_thread(self._write, batch)
        if status is None:
            return
        self.board.post(status)
        self._heed(status)
        notify_systemd("WATCHDOG=1")
        for waiter in [waiter for waiter in self._waiters if waiter[0] <= inputs]:
            self._waiters.remove(waiter)
            if not waiter[1].done():
                waiter[1].set_result(None)

    def _write(self, batch: Batch) -> None:
        self._recorder.write(batch)
        log_rows(batch.rows)
        if days := self.config.storage.retention_days:
            for path in self._recorder.expire(round(days * DAY)) if batch.engine else ():
                log.info("tape_expired", file=path.name)
            self._recorder.thin(THIN_FOR_S)

    def _note_files_in_use(self) -> None:
        models = [lineage.model for lineage in self.engine.roster.retrained.lineages.values()]
        naming = (self.engine.settings, self._unchecked, models)
        if naming != self._naming_files:
            self._naming_files, self._recorder.files_in_use = naming, pinned_in(naming)

    def _status(self) -> Status:
        intake, bus, now_ns = self._intake, self.bus, self.bus.now_ns()
        connections = self._stream.connections if self._stream else ()
        latencies_ms = [strategy.broker.latency_ms for strategy in self.engine.settings.strategies.values()]
        return Status(
            time_ns=now_ns,
            started_ns=self._started_ns,
            simulated=self._simulated,
            connections_open=sum(connection.open for connection in connections),
            connections_wanted=max(len(connections), 1),
            frames=intake.frames,
            bad_frames=intake.bad_frames,
            disconnects=bus.disconnects,
            rest_errors=self.rest_sync.errors,
            failed_reloads=self._operator.failed_reloads,
            backlog_frames=len(bus.queue),
            backlog_s=bus.backlog_ns() / SECOND,
            brakes=sorted(self.engine.brakes),
            free_disk_bytes=self._folder.free_bytes(),
            configured_latency_s=min(latencies_ms, default=BrokerSettings().latency_ms) / 1000,
            latency_buckets=[
                (ns / SECOND, n) for ns, n in zip(LATENCY_BOUNDS_NS, intake.latency_counts, strict=False)
            ],
            latency_overflow=intake.latency_counts[-1],
            latency_sum_s=intake.latency_sum_ns / SECOND,
            symbols=self._status_reader.symbols(self.engine.wanted_symbols(), now_ns),
            accounts=self._status_reader.accounts(),
            plugin_seconds=self._status_reader.plugin_seconds(),
            retraining=self._retrainer.status(now_ns),
            recipients=self._notifier.status(),
            refused_reload=self._operator.refused_reload,
            feed_late=time.monotonic() < self._late_until,
        )

    def _heed(self, status: Status) -> None:
        """React to what the status shows of the disk and the feed."""
        braking = "disk_full" in self.engine.brakes
        # A tenth more to let go than to brake, so that it does not flap.
        low = status.free_disk_bytes < self.config.storage.min_free_mb * 1e6 * (1.1 if braking else 1)
        if low != braking:
            self.bus.publish(events.Brake, "disk_full", low)
        if status.bad_frames > self._bad_frames:
            log.warning(
                "bad_frames", count=status.bad_frames - self._bad_frames, last=self._intake.last_bad_frame
            )
            self._bad_frames = status.bad_frames
        if lags := [
            symbol.lag_s for symbol in status.symbols if symbol.tradable and symbol.lag_s is not None
        ]:
            self._lags.append(statistics.median(lags))
        lag_s = statistics.median(self._lags) if len(self._lags) == LAG_SAMPLES else 0.0
        now = time.monotonic()
        if lag_s > status.configured_latency_s:
            self._late_until = now + LATE_FOR_S
        if lag_s > status.configured_latency_s and now >= self._next_delay_warning_at:
            self._next_delay_warning_at = now + REPEAT_WARNING_S
            self.bus.publish(events.FeedDelay, round(lag_s * 1000))
