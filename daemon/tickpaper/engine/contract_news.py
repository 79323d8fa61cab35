"""What an operator should hear of a change to a contract."""

from collections.abc import Iterator

from tickpaper.instruments import Instrument
from tickpaper.rows import Level
from tickpaper.units import MILLISECOND, iso_time


def contract_news(
    known: Instrument | None, now: Instrument, bookless: bool = False
) -> Iterator[tuple[Level, str, str]]:
    """The level, event and detail of each notice."""
    if not now.trading:
        if known and known.trading:
            yield "error", "delisted", "open positions are settled at the last mark"
        elif not known and now.delisting_ms:
            yield "warning", "delisted", f"not traded: Bybit delisted it at {_delisting(now)}"
        return
    if now.delisting_ms and now.delisting_ms != (known and known.delisting_ms):
        effect = "positions are settled then, and none is opened in the two days before"
        yield "warning", "delisting_announced", f"for {_delisting(now)}: {effect}"
    if now.paused and not (known and known.paused):
        yield "warning", "trading_paused", "Bybit lists it as not open; positions are kept"
    elif known and known.paused and not now.paused:
        yield "info", "trading_resumed", "Bybit lists it as open"
    if known and (known.tick_size, known.lot_size) != (now.tick_size, now.lot_size):
        grid = f"tick {now.tick_size}, lot {now.lot_size}"
        yield "info" if bookless else "warning", "instrument_changed", grid


def _delisting(instrument: Instrument) -> str:
    return iso_time(instrument.delisting_ms * MILLISECOND)
