"""`init` and `check`."""

from importlib import resources

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.commands.terminal import say
from tickpaper.errors import InputError


def config_template() -> str:
    return resources.files("tickpaper.config").joinpath("template.toml").read_text("utf-8")


def init(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Write a commented config. An existing file is never overwritten."""
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(config_template())
    except FileExistsError:
        raise InputError(f"{config} already exists; name another file with -c") from None
    say(f"Wrote {config}. Try `tickpaper doctor -c {config}`, then `tickpaper run -c {config}`.")


def check(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Validate a config and load its models, without the network."""
    from tickpaper.config.load import load_config
    from tickpaper.config.schema import DEFAULT_SYMBOLS
    from tickpaper.service.notify.courier import read_recipients
    from tickpaper.storage.retention.forecast import disk_forecast

    loaded = load_config(config)
    read_recipients(loaded.notify, config)
    settings = loaded.settings
    strategies = ", ".join(settings.strategies) or "none, so `run` only records"
    symbols = ", ".join(settings.symbols or DEFAULT_SYMBOLS)
    if settings.universe:
        symbols = f"the top {settings.universe.top} by turnover" + f" of {symbols}" * bool(settings.symbols)
    print(f"{config} is valid. Symbols: {symbols}. Strategies: {strategies}.")
    count = settings.universe.top if settings.universe else len(settings.symbols or DEFAULT_SYMBOLS)
    print(disk_forecast(count, settings.depth, bool(settings.strategies), loaded.storage.retention_days))


COMMANDS = {"Run": [init, check]}
