"""The engine over recordings, at full speed, into a new state folder."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from tickpaper import events
from tickpaper.bybit.instruments import Catalogue, read_catalogue
from tickpaper.config.load import check_symbols
from tickpaper.config.plugins import PluginLoader
from tickpaper.config.schema import Config
from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError
from tickpaper.events import Event
from tickpaper.instruments import Instrument
from tickpaper.recordings.inputs import Inputs
from tickpaper.recordings.readers import Progress, Warn
from tickpaper.rows import AccountSummary, Notice, Row
from tickpaper.settings import Settings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import pin_files
from tickpaper.storage.tape import versions

EVENTS_PER_BATCH = 20_000
MAX_NOTICES_SHOWN = 20

# What the operator did in a recorded run belongs to that run. A replay has its own config.
NOT_REPLAYED = frozenset({events.Configure, events.Command, events.Restate})


class Recipe(Struct):
    """All that a replay was made from, kept in its journal so that `verify` can make it again."""

    files: list[str]
    settings: Settings
    instruments: list[Instrument]
    versions: dict[str, str]


class Outcome(Struct):
    accounts: list[AccountSummary]
    symbols: list[str]
    events: int
    first_ns: int
    last_ns: int


class Run:
    """An engine at work on a stream of events."""

    def __init__(self, recipe: Recipe, folder: StateFolder) -> None:
        self.engine = Engine(PluginLoader(folder.path))
        self.events = self.first_ns = 0
        self._recipe = recipe

    def batches(self, stream: Iterable[Event]) -> Iterator[list[Row]]:
        engine, stream = self.engine, iter(stream)
        first = next(stream, None)
        self.first_ns = first.time_ns if first else 0
        engine.handle(events.Instruments(self.first_ns, tuple(self._recipe.instruments)))
        engine.handle(events.Configure(self.first_ns, self._recipe.settings))
        handle, stream = engine.handle, chain([first] if first else [], stream)
        count = EVENTS_PER_BATCH
        while count == EVENTS_PER_BATCH:
            count = 0
            for count, event in enumerate(islice(stream, EVENTS_PER_BATCH), 1):  # noqa: B007
                if type(event) not in NOT_REPLAYED:
                    handle(event)
            self.events += count
            if count < EVENTS_PER_BATCH:
                engine.journal_mids()
            yield engine.take_rows()


def replay(
    inputs: Inputs,
    config: Config,
    state_dir: Path,
    warn: Warn,
    instruments_file: Path | None = None,
    symbols: Sequence[str] = (),
    on_progress: Progress | None = None,
) -> Outcome:
    chosen = _choose_symbols(inputs, config.settings.symbols, symbols, warn)
    with _new_folder(state_dir) as folder:
        catalogue = _find_catalogue(inputs, chosen, config, instruments_file)
        settings = pin_files(structs.replace(config.settings, symbols=chosen), folder)
        # A contract that has closed since was trading when it was recorded.
        instruments = [structs.replace(found, trading=True) for found in catalogue.instruments.values()]
        recipe = Recipe([str(file.absolute()) for file in inputs.files], settings, instruments, versions())
        run, shown = Run(recipe, folder), 0
        with Journal(folder.journal, writable=True) as journal, journal.transaction():
            for rows in run.batches(inputs.events(on_progress)):
                journal.append(rows)
                for row in rows:
                    if (
                        type(row) is Notice
                        and row.level != "info"
                        and (shown := shown + 1) <= MAX_NOTICES_SHOWN
                    ):
                        warn(row.describe())
            if shown > MAX_NOTICES_SHOWN:
                warn(f"{shown - MAX_NOTICES_SHOWN} more notices: see `tickpaper export {state_dir} notices`")
            engine = run.engine
            traded = _check_coverage(engine, chosen, catalogue, warn)
            recipe.instruments = [found for found in instruments if found.symbol in engine.listings]
            accounts = summarise_accounts(engine)
            journal.set_accounts(accounts)
            journal.set_facts(
                source="replay", recipe=msgspec.json.encode(recipe), time_ns=engine.clock.now_ns
            )
    return Outcome(accounts, traded, run.events, run.first_ns, engine.clock.now_ns)


@contextmanager
def _new_folder(path: Path) -> Iterator[StateFolder]:
    """A replay that fails leaves nothing behind, so that a part is never taken for the whole."""
    existed = path.exists()
    folder = StateFolder(path)
    refusal = InputError(f"{path} already exists, and replay never overwrites; name a new --state-dir")
    if existed and (not path.is_dir() or any(path.iterdir())):
        raise refusal
    with folder.locked():
        if any(path.iterdir()):
            raise refusal
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder.models, ignore_errors=True)
            for file in path.glob(f"{folder.journal.name}*"):
                file.unlink()
            if not existed:
                path.rmdir()
            raise


def _choose_symbols(
    inputs: Inputs, configured: tuple[str, ...] | None, asked: Sequence[str], warn: Warn
) -> tuple[str, ...] | None:
    """None stands for every symbol in the input."""
    if asked:
        check_symbols(asked, "--symbol")
        return tuple(asked)
    if configured and inputs.symbols and inputs.symbols.isdisjoint(configured):
        warn("the input starts with none of feed.symbols, so every symbol in it is replayed")
        return None
    return configured


def _find_catalogue(
    inputs: Inputs, chosen: tuple[str, ...] | None, config: Config, instruments_file: Path | None
) -> Catalogue:
    """What the tape itself carries comes later, as an event, and so takes precedence."""
    if instruments_file:
        catalogue = read_catalogue(instruments_file)
    elif inputs.carried_instruments or not inputs.symbols or not config.settings.strategies:
        return Catalogue([], "the tape")
    else:
        from tickpaper.bybit.rest import BybitRest, RestError  # pybit is slow to import

        try:
            catalogue = BybitRest(config.feed.rest_url).catalogue()
        except RestError as error:
            mend = "pass --instruments with a saved `instruments-info` reply"
            raise InputError(f"the input has no instruments, and Bybit gave none ({error}); {mend}") from None
    for symbol in sorted(inputs.book_symbols.intersection(chosen or ()) - inputs.carried_instruments):
        catalogue.require(symbol)
    return catalogue


def _check_coverage(
    engine: Engine, chosen: tuple[str, ...] | None, catalogue: Catalogue, warn: Warn
) -> list[str]:
    """Say which symbols could not be traded. Returns those that could."""
    with_book = sorted(symbol for symbol, listing in engine.listings.items() if listing.market.vectors)
    traded = [symbol for symbol in with_book if symbol in engine.instruments]
    if chosen and not engine.listings:
        warn(f"the input has no data for {', '.join(chosen)}, so nothing was traded")
    elif not with_book:
        warn("the input has no order book, so nothing was traded")
    for symbol in with_book if engine.desks else ():
        if symbol not in traded:
            if not traded:
                raise InputError(catalogue.why_missing(symbol))
            warn(f"not traded: {catalogue.why_missing(symbol)}")
    return traded
