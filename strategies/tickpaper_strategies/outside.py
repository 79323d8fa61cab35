"""Trades signals that were made elsewhere: sent to the daemon, or listed in a file."""

from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

import tickpaper
from tickpaper import InputError, Market, Signal

Term = Annotated[float, Meta(gt=0, lt=1e9)]
Timeline = tuple[list[int], list[Signal]]


class Message(Struct, forbid_unknown_fields=True):
    symbol: str
    exposure: Annotated[float, Meta(ge=-1, le=1)]
    confidence: Annotated[float, Meta(ge=0, le=1)] = 1.0
    reason: str = ""
    stop_price: Term | None = None
    take_profit_price: Term | None = None
    trailing_distance: Term | None = None
    expires_after_s: Term | None = None


def as_signal(message: dict[str, Any]) -> Signal:
    try:
        return msgspec.convert(msgspec.convert(message, Message), Signal, from_attributes=True)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None


@lru_cache(maxsize=8)
def _timelines(path: Path, changed_ns: int) -> dict[str, Timeline]:
    """By symbol. Every symbol's instance asks, so the file is read once for as long as it is unchanged."""
    from tickpaper.datasets import read_signals  # pandas is slow to import, and a daemon may not need it

    found: dict[str, Timeline] = {}
    for time_ns, row in read_signals(path):
        times, signals = found.setdefault(row["symbol"], ([], []))
        times.append(time_ns)
        signals.append(as_signal(row))
    return found


class Outside(tickpaper.Strategy):
    price_only = True
    example_messages = tuple({"symbol": "BTCUSDT", "exposure": exposure} for exposure in (1, -0.5, 0))

    class Params(tickpaper.Params, frozen=True):
        file: Path | None = None

    class State(tickpaper.State):
        rows_given: int = 0

    params: Params
    state: State

    def setup(self) -> None:
        self._times: list[int] = []
        if file := self.params.file:
            if not file.is_file():
                raise InputError(f"{file} does not exist")
            timelines = _timelines(file, file.stat().st_mtime_ns)
            self._times, self._signals = timelines.get(self.instrument.symbol, ([], []))
            self.named_symbols = tuple(timelines)
            self.caveat = f"nothing proves that the signals in {file.name} were known at the times it gives"

    def check_message(self, message: dict[str, Any]) -> None:
        as_signal(message)

    def on_message(self, market: Market, message: dict[str, Any]) -> Signal:
        return as_signal(message)

    def on_book(self, market: Market) -> Signal | None:
        """Of the rows that have fallen due since the last price, only the latest still stands."""
        times, given = self._times, self.state.rows_given
        if given == len(times) or times[given] > market.time_ns:
            return None
        self.state.rows_given = due = bisect_right(times, market.time_ns)
        signal = self._signals[due - 1]
        if signal.expires_after_s is None:
            return signal
        left_s = signal.expires_after_s - (market.time_ns - times[due - 1]) / 1e9
        return (
            structs.replace(signal, expires_after_s=left_s) if left_s > 0 else Signal(0.0, reason="expired")
        )
