"""Whether a message from outside can be delivered. One that cannot is refused before it reaches the tape."""

from typing import Any

import msgspec

from tickpaper.engine.runner import StrategyRunner
from tickpaper.errors import InputError
from tickpaper.input_limits import MESSAGE, check_nesting
from tickpaper.plugins.api import Trading
from tickpaper.validation import suggest


def check_message(runner: StrategyRunner, text: str) -> None:
    MESSAGE.check("the text", len(text.encode()))
    check_nesting("the message", text)
    try:
        message = msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f'a message is one JSON object, such as {{"exposure": 1}}: {error}') from None
    if runner.state.failure:
        raise InputError(f"{runner.name} has failed, and hears nothing until `tickpaper resume`")
    running = {symbol: trader.guard for symbol, trader in runner.traders.items() if trader.guard.plugin}
    if not running:
        raise InputError(f"{runner.name} has had no market data yet; send the message again in a moment")
    symbol = message.get("symbol")
    if symbol is not None and not (isinstance(symbol, str) and symbol in running):
        raise InputError(f"{runner.name} does not trade {symbol!r:.40} now; {suggest(str(symbol), running)}")

    def objection(plugin: Trading) -> str:
        if not plugin.defines("on_message"):
            return "it has no on_message"
        try:
            plugin.check_message(message)
        except InputError as error:
            return str(error)
        return ""

    guard = runner.portfolio.guard if runner.portfolio else running[symbol or min(running)]
    if reason := guard.ask(objection, str):
        raise InputError(f"{runner.name} refuses the message: {reason}")
