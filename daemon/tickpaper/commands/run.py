"""`run`."""

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile


def run(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Paper-trade Bybit live. No API key is used, and no real order can be placed."""
    import signal

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload asked for while starting must not end us
    from tickpaper.service.start import run_daemon

    run_daemon(config)


COMMANDS = {"Run": [run]}
