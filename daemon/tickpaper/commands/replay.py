"""`replay`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile, InstrumentsFile, Recordings
from tickpaper.commands.terminal import print_accounts, progress_bar, warn
from tickpaper.units import iso_time


def replay(
    recordings: Recordings,
    state_dir: Annotated[Path, Option(help="A new folder for the results.")],
    config: ConfigFile = DEFAULT_CONFIG,
    instruments: InstrumentsFile = None,
    symbol: Annotated[
        list[str] | None, Option(help="Trade this one, not feed.symbols. Also names candles.")
    ] = None,
    strategy: Annotated[
        list[str] | None, Option(help="Run only this one of the config's. Repeatable.")
    ] = None,
) -> None:
    """Run the engine over recordings or candles, at full speed."""
    from tickpaper.config.load import load_config
    from tickpaper.data.inputs import Inputs
    from tickpaper.replay.replay import replay
    from tickpaper.report.results import SIMULATED
    from tickpaper.report.stops import Stops, stop_flags
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears its folder, as at Ctrl-C
    loaded = load_config(config, only=strategy or ())
    inputs = Inputs(recordings, warn, symbol[0] if symbol and len(symbol) == 1 else None)
    with progress_bar("Replaying", inputs.total_bytes) as advance:
        outcome = replay(inputs, loaded, state_dir, warn, instruments, symbol or (), advance)
    span = f" from {iso_time(outcome.first_ns)} to {iso_time(outcome.last_ns)}" if outcome.events else ""
    print(f"Replayed {outcome.events:,} events{span}. Symbols: {', '.join(outcome.symbols) or 'none'}.")
    with Journal(StateFolder(state_dir).journal) as journal:
        stops, simulated = Stops(journal.db), journal.facts().get("simulated")
    if simulated:
        print(SIMULATED)
    print_accounts(
        outcome.accounts, {name: stop_flags(stops.of(name)) for name in loaded.settings.strategies}
    )
    if outcome.approximate:
        print(
            "Fills are approximate: with no book, they are at the next open plus a set spread and slippage."
        )


COMMANDS = {"Study": [replay]}
