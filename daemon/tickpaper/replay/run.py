"""An engine at work on files."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain

from msgspec import Struct, structs

from tickpaper import events
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.data.bookless import check_candles, trades_as_candles
from tickpaper.data.inputs import ALWAYS, Inputs
from tickpaper.data.readers import Progress
from tickpaper.engine.engine import Engine
from tickpaper.engine.restatement import Restate
from tickpaper.errors import InputError
from tickpaper.events import Event, Several, one_by_one
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.guarded_load import guarded_load
from tickpaper.plugins.inspection import Reach, is_built_in, loaded_file, watching
from tickpaper.plugins.loading import PluginLoader, split_file_kind
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.replay.tables import TableLoader, input_needs
from tickpaper.replay.universe import ranked_candles, ranked_recording
from tickpaper.replay.walk_forward import Fits, with_known_fits, with_new_fits
from tickpaper.rows import Row
from tickpaper.settings import PluginSettings, Settings
from tickpaper.storage.folder import StateFolder

EVENTS_PER_BATCH = 30_000

# What the operator did in a recorded run belongs to that run. A replay has its own config.
NOT_REPLAYED = frozenset(
    {events.Configure, events.Command, events.NewModel, events.FitFailed, Restate}
    | {events.HookInterrupted, events.PluginSlow, events.PluginStopped}
)
_NOT_AS_TAPED = NOT_REPLAYED | {events.Message}


class Recipe(Struct):
    """All that a replay was made from, kept in its journal so that `verify` can make it again."""

    files: list[str]
    settings: Settings
    instruments: list[Instrument]
    versions: dict[str, str]
    symbol: str | None = None
    span: tuple[int, int] = ALWAYS
    variant_of: dict[str, str] = {}  # in a sweep, whose taped messages each strategy hears
    fits: Fits | None = None  # what retraining gave; None until the replay has been made
    interrupted: list[events.HookInterrupted] = []


class Run:
    """Owns the engine of one replay, and feeds it as the recipe says."""

    def __init__(self, recipe: Recipe, folder: StateFolder) -> None:
        loader, settings = TableLoader(folder.path), recipe.settings
        self._loader = loader
        self.engine = Engine(loader)
        for call in recipe.interrupted:
            self.engine.warden.expect(call)
        self.events = self.first_ns = 0
        self._recipe, self._folder = recipe, folder
        # One of each, by config key, to learn what they need.
        self.plugins: dict[str, Plugin] = {}
        self.loaded_files: dict[str, str | None] = {}
        for name in sorted({gate for strategy in settings.strategies.values() for gate in strategy.gates}):
            self._try_out(f"gates.{name}", Gate, settings.gates[name], loader)
        for name, strategy in settings.strategies.items():
            self._try_out(f"strategies.{name}", Strategy, strategy, loader)

    def _try_out(self, key: str, base: type[Plugin], settings: PluginSettings, loader: PluginLoader) -> None:
        reached: list[Reach] = []
        is_ours = not split_file_kind(settings.kind) and is_built_in(
            guarded_load(key, loader.prepare, base, settings)[0]
        )
        with nullcontext() if is_ours else watching(reached):
            self.plugins[key] = guarded_load(key, loader.create, base, settings, TRIAL_INSTRUMENT)
        self.loaded_files[key] = None if settings.awaits_model else loaded_file(self.plugins[key], reached)

    def needing_a_book(self) -> list[str]:
        return [key for key, plugin in self.plugins.items() if not plugin.bars and not plugin.price_only]

    def replaced_ns(self, key: str) -> int:
        """Until when the config's own model served. Those that followed it saw only the past."""
        fits = (fit for fit in self._recipe.fits or () if type(fit) is events.NewModel and fit.key == key)
        return next((fit.time_ns for fit in fits), self.engine.clock.now_ns)

    def play(self, inputs: Inputs, on_progress: Progress | None = None) -> Iterator[list[Row]]:
        """Yields the journal's rows, in batches."""
        universe = self._recipe.settings.universe
        if not inputs.candles:
            stream = inputs.runs(on_progress)
            stream = ranked_recording(one_by_one(stream), universe) if universe else stream
            return self.batches(
                trades_as_candles(one_by_one(stream)) if self._recipe.settings.bookless else stream, inputs
            )
        if keys := self.needing_a_book():
            mend = (
                'replay a tape, choose other strategies with --strategy, or set features = "bars" on a gate. '
                "A plug-in of your own needs `bars`, or `price_only = True`"
            )
            raise InputError(f"candles have no order book, and {', '.join(keys)} cannot do without; {mend}")
        needs = [(key, need) for key, plugin in self.plugins.items() for need in plugin.bar_needs]
        settings = self._recipe.settings
        of_inputs = input_needs(settings, inputs.symbols)
        for candles in inputs.candles:
            check_candles(candles, [*needs, *of_inputs[candles.symbol].items()])
        for of_symbol in of_inputs.values():
            needs += of_symbol.items()
        intervals = sorted({need.interval for _, need in needs})
        self._loader.precompute(settings, inputs.candles, self._recipe.instruments, inputs.span[1])
        stream = inputs.candle_events(intervals, self._recipe.instruments, on_progress)
        if universe:
            stream = ranked_candles(one_by_one(stream), inputs.candles, inputs.span, universe, self.engine)
        return self.batches(stream, inputs)

    def batches(self, stream: Iterator[Event], inputs: Inputs | None = None) -> Iterator[list[Row]]:
        with interrupting_hangs():
            yield from self._batches(stream, inputs)
        findings = self.engine.warden.take_findings()
        self._recipe.interrupted += [call for call in findings if type(call) is events.HookInterrupted]

    def _batches(self, stream: Iterator[Event], inputs: Inputs | None) -> Iterator[list[Row]]:
        engine, handle, settings = self.engine, self.engine.handle, self._recipe.settings
        first = next(stream, None)
        handle(events.Instruments(first.time_ns if first else 0, tuple(self._recipe.instruments)))
        handle(events.Configure(engine.clock.now_ns, structs.replace(settings, strategies={})))
        while first and first.time_ns < self._recipe.span[0]:
            if type(first) not in NOT_REPLAYED:
                handle(first)
                engine.take_rows()
            first = next(stream, None)
        self.first_ns = first.time_ns if first else engine.clock.now_ns
        handle(events.Configure(self.first_ns, settings))

        stream = chain([first] if first else [], stream)
        skipped: frozenset[type] = _NOT_AS_TAPED
        if inputs and settings.retrained():
            stream, skipped = self._with_fits(stream, inputs), frozenset({events.Message})
        count = 0
        for event in stream:
            count += event.size if isinstance(event, Several) else 1
            if type(event) not in skipped:
                handle(event)
            elif isinstance(event, events.Message):
                self._deliver(event)
            if count >= EVENTS_PER_BATCH:
                self.events, count = self.events + count, 0
                yield engine.take_rows()
        self.events += count
        engine.journal_mids()
        yield engine.take_rows()

    def _deliver(self, message: events.Message) -> None:
        variants = [name for name, of in self._recipe.variant_of.items() if of == message.strategy]
        for name in variants or [message.strategy]:
            self.engine.handle(structs.replace(message, strategy=name))

    def _with_fits(self, stream: Iterator[Event], inputs: Inputs) -> Iterator[Event]:
        recipe, stream = (
            self._recipe,
            (event for event in one_by_one(stream) if type(event) not in NOT_REPLAYED),
        )
        if recipe.fits is not None:
            return with_known_fits(stream, recipe.fits)
        recipe.fits = []
        return with_new_fits(stream, self.engine, inputs, self._folder, recipe.fits)
