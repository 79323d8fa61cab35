"""cryptofeed on a loopback stream, noting when each book reaches its callback.

usage: live.py WS_URL OUTPUT SYMBOL...
"""

import sys
from array import array
from pathlib import Path
from time import monotonic_ns

from cryptofeed import FeedHandler
from cryptofeed.connection import WebsocketEndpoint
from cryptofeed.defines import L2_BOOK
from cryptofeed.exchanges import Bybit
from cryptofeed.symbols import Symbols

url, output, *symbols = sys.argv[1:]
names = {f"{symbol[:-4]}-USDT-PERP": symbol for symbol in symbols}
notes = array("q")


class Loopback(Bybit):
    websocket_endpoints = (WebsocketEndpoint(url, options={"compression": None}),)
    rest_endpoints = ()


async def on_book(book, _received):
    notes.append(book.raw["data"]["seq"])
    notes.append(monotonic_ns())


# Given up front, so that it never asks the real exchange for them.
Symbols.set(Bybit.id, names, {"instrument_type": dict.fromkeys(names, "perpetual")})
handler = FeedHandler(config={"log": {"disabled": True}})
handler.add_feed(Loopback(symbols=list(names), channels=[L2_BOOK], callbacks={L2_BOOK: on_book}))
try:
    handler.run()
finally:
    Path(output).write_bytes(notes.tobytes())
