"""The engine over recordings or candles, at full speed, into a new state folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.config.load import check_symbols
from tickpaper.config.schema import Config
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError, Warn
from tickpaper.replay.contracts import find_contracts
from tickpaper.replay.coverage import check_coverage, idle_notices
from tickpaper.replay.doubts import DoubtTally
from tickpaper.replay.run import Recipe, Run
from tickpaper.replay.seen_data import seen_data_notices
from tickpaper.rows import AccountSummary, Notice
from tickpaper.settings import Settings
from tickpaper.storage.checkpoints import write_checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import pin_files
from tickpaper.storage.snapshot import save_engine
from tickpaper.storage.versions import versions

MAX_NOTICES_SHOWN = 20
CANDLE_EQUITY_EVERY_S = 900  # years of finer rows would cost more than the replay itself


class Outcome(Struct):
    accounts: list[AccountSummary]
    symbols: list[str]
    events: int
    first_ns: int
    last_ns: int
    approximate: bool


def replay(
    inputs: Inputs,
    config: Config,
    state_dir: Path,
    warn: Warn,
    instruments_file: Path | None = None,
    symbols: Sequence[str] = (),
    on_progress: Progress | None = None,
    variant_of: dict[str, str] | None = None,
) -> Outcome:
    settings = _fit_to_inputs(config.settings, inputs, symbols, warn)
    if inputs.simulated:
        warn("the input is of a SIMULATED market, and says nothing about Bybit")
    with (
        _new_folder(state_dir) as folder,
        Journal(folder.journal, writable=True, all_at_once=True) as journal,
    ):
        journal.set_facts(source="replay")  # alone, this marks one that was killed
        catalogue, instruments = find_contracts(
            inputs, settings, config.feed.rest_url, instruments_file, warn
        )
        files = [str(file.absolute()) for file in inputs.files]
        pinned = pin_files(settings, folder)
        recipe = Recipe(files, pinned, instruments, versions(), inputs.symbol, inputs.span, variant_of or {})
        run = Run(recipe, folder)
        engine = run.engine
        with journal.transaction():
            _journal_rows(run, inputs, journal, warn, on_progress)
            traded = check_coverage(run, catalogue, inputs.book_symbols, warn)
            overlaps = list(seen_data_notices(run))
            journal.append([*overlaps, *idle_notices(run)])
            for detail in dict.fromkeys(notice.detail for notice in overlaps):
                warn(detail)
            recipe.instruments = [found for found in instruments if found.symbol in engine.feeds]
            engine.roster.forget_unused_instruments()
            accounts = summarise_accounts(engine)
            journal.set_accounts(accounts)
            journal.set_facts(
                recipe=msgspec.json.encode(recipe),
                time_ns=engine.clock.now_ns,
                candle_interval=max(
                    (each.interval for each in inputs.candles), key=INTERVALS_NS.__getitem__, default=""
                ),
                simulated=int(inputs.simulated),
                approximate_fills=int(settings.bookless),
            )
        # What the models learned, for a warm start.
        write_checkpoint(folder.checkpoints, run.events, journal, save_engine(engine))
        for key, cause in {each.key: each.cause for each in engine.warden.take_findings()}.items():
            warn(f"{key} would be disabled at a live run's first checkpoint: {cause}")
    return Outcome(accounts, traded, run.events, run.first_ns, engine.clock.now_ns, settings.bookless)


def _journal_rows(
    run: Run, inputs: Inputs, journal: Journal, warn: Warn, on_progress: Progress | None
) -> None:
    notices, doubts = 0, DoubtTally()
    for rows in run.play(inputs, on_progress):
        journal.append(rows)
        doubts.add(rows)
        for notice in [row for row in rows if type(row) is Notice and row.level != "info"]:
            notices += 1
            if notices <= MAX_NOTICES_SHOWN:
                warn(notice.describe())
    if notices > MAX_NOTICES_SHOWN:
        warn(f"and {notices - MAX_NOTICES_SHOWN} more: see `tickpaper export {journal.path.parent} notices`")
    for warning in doubts.warnings():
        warn(warning)


@contextmanager
def _new_folder(path: Path) -> Iterator[StateFolder]:
    """A replay that fails leaves nothing behind, so that a part is never taken for the whole."""
    existed = path.exists()
    folder = StateFolder(path.absolute())  # a plug-in may change the working folder
    refusal = InputError(f"{path} already exists, and replay never overwrites; name a new --state-dir")
    if existed and (not path.is_dir() or any(path.iterdir())):
        raise refusal
    with folder.locked():
        if any(path.iterdir()):
            raise refusal
        try:
            yield folder
        except BaseException:
            for ours in (folder.models, folder.checkpoints):
                shutil.rmtree(ours, ignore_errors=True)
            for file in path.glob(f"{folder.journal.name}*"):
                file.unlink()
            if not existed:
                path.rmdir()
            raise


def _fit_to_inputs(settings: Settings, inputs: Inputs, asked: Sequence[str], warn: Warn) -> Settings:
    symbols = settings.symbols
    if asked:
        check_symbols(asked, "--symbol")
        symbols = tuple(asked)
    elif symbols and inputs.symbols and inputs.symbols.isdisjoint(symbols):
        warn("the input starts with none of feed.symbols, so every symbol in it is replayed")
        symbols = None
    elif symbols and (others := inputs.symbols - set(symbols)):
        warn(f"not in feed.symbols, so left out: {', '.join(sorted(others))}")
    every_s = max(settings.equity_every_s, CANDLE_EQUITY_EVERY_S if inputs.candles else 0)
    bookless = bool(inputs.candles) or inputs.trades_only
    return structs.replace(settings, symbols=symbols, equity_every_s=every_s, bookless=bookless)
