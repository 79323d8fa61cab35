"""What a model's own command can ask of a config or a state folder. Errors name the usual options."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tickpaper.commands.options import DEFAULT_CONFIG
from tickpaper.errors import InputError

if TYPE_CHECKING:
    from tickpaper.replay.learned import Learned


def read_strategy_params(kind: str, config: Path | None, strategy: str | None) -> tuple[str, Any] | None:
    """The name and Params of `strategy`, or else of the config's first one of this kind, if it has one."""
    from tickpaper.config.file import read_toml
    from tickpaper.config.load import load_config
    from tickpaper.plugins.api import Strategy
    from tickpaper.plugins.loading import PluginLoader
    from tickpaper.validation import as_table

    if config is None and strategy is None and not DEFAULT_CONFIG.is_file():
        return None
    path = config or DEFAULT_CONFIG
    tables = as_table(read_toml(path).get("strategies", {}), "strategies")
    names = [name for name, table in tables.items() if isinstance(table, dict) and table.get("kind") == kind]
    if strategy and strategy not in names:
        raise InputError(f'{path} has no [strategies.{strategy}] with kind = "{kind}"')
    if not names:
        return None
    name = strategy or names[0]
    settings = load_config(path, only=[name]).settings.strategies[name]
    _, params = PluginLoader(path.absolute().parent).prepare(Strategy, settings)
    return name, params


def read_positions(state_dir: Path, strategy: str | None) -> tuple[str, dict[str, float]]:
    """The name of an account, and the signed quantity that it holds of each symbol."""
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal
    from tickpaper.validation import suggest

    with Journal(StateFolder(state_dir).journal) as journal:
        states = journal.accounts()
    if strategy is None and len(states) == 1:
        (strategy,) = states
    if strategy is None or strategy not in states:
        raise InputError(f"--strategy must name an account of {state_dir}; {suggest(strategy or '', states)}")
    return strategy, {symbol: float(held.qty) for symbol, held in states[strategy].positions.items()}


def read_learners(state_dir: Path, strategy: str | None, symbol: str | None, *, several: bool) -> "Learned":
    """A strategy that learns, as of the latest checkpoint: its name, its instances and the run's span.

    With no `symbol`, a strategy that trades more than one is refused unless `several` is set.
    """
    from tickpaper.replay.learned import choose, read_learned

    learned = read_learned(state_dir, strategy)
    if several and not symbol:
        return learned
    symbol = choose(learned.by_symbol, symbol, "--symbol")
    return learned._replace(by_symbol={symbol: learned.by_symbol[symbol]})
