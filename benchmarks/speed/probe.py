"""A strategy that notes when each book frame has been decided on. Its name must sort after the others'."""

import atexit
import os
from array import array
from pathlib import Path
from time import monotonic_ns

import tickpaper

NOTES = array("q")
atexit.register(lambda: NOTES and Path(os.environ["PROBE_OUTPUT"]).write_bytes(NOTES.tobytes()))


class Probe(tickpaper.Strategy):
    def on_book(self, market):
        NOTES.append(market._market.book_stamp[2])  # the frame's number, which strategies are not shown
        NOTES.append(monotonic_ns())
