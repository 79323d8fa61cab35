"""Plug-ins with one mistake each. They buy first, so that each has a position to lose."""

import asyncio
import ctypes
import decimal
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from itertools import count
from pathlib import Path

import numba
import numpy as np

import tickpaper
from tickpaper import Quotes, Signal


class Unspeakable(Exception):
    def __str__(self):
        raise RuntimeError("not even this")

    __repr__ = __str__


class Ambiguous:
    """As a tensor of several values is."""

    def __eq__(self, other):
        raise RuntimeError("ambiguous")

    __le__ = __ge__ = __eq__


def _raise(error):
    raise error


def _loop():
    while True:
        pass


def _loop_and_catch_all():
    while True:
        try:  # noqa: SIM105
            time.sleep(5)
        except BaseException:
            pass


def _loop_and_report(self):
    while True:
        self.report("retrying", "no answer yet")
        time.sleep(0.001)


def _catch_and_go_on():
    try:
        time.sleep(60)
    except BaseException:
        return Signal(-1.0)


def _import_what_hangs():
    folder = tempfile.mkdtemp()
    Path(folder, "never_ready.py").write_text("import time\ntime.sleep(600)\n")
    sys.path.append(folder)
    import never_ready  # noqa: F401


def _use_a_pool(self):
    multiprocessing.current_process().daemon = False  # as in a daemon that is not under test
    if not hasattr(self, "pool"):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(abs, [1])
        self.pool = multiprocessing.get_context("fork").Pool(1)
        self.pool.apply_async(time.sleep, [600])
        self.report("forked", "")


def _leave_a_thread(self):
    if not hasattr(self, "thread"):
        self.thread = threading.Thread(target=time.sleep, args=[600], daemon=False)
        self.thread.start()
        self.report("started_a_thread", "")


def _spin(x):
    while x > 0:
        x = x * 3 % 7 + 1
    return x


def _set_precision(self):
    decimal.getcontext().prec = 3
    assert self.equity != round(self.equity, -1) and self.position


def _unlock(array):
    array.setflags(write=True)
    array[:] = 1


MISTAKES = {
    "writes_mid": lambda self, market: setattr(market, "mid", market.mid * 1.01),
    "unlocks_book": lambda self, market: _unlock(market.bids),
    "reshapes": lambda self, market: setattr(market.normalised, "shape", (1, -1)),
    "cancels": lambda self, market: _raise(asyncio.CancelledError()),
    "interrupts": lambda self, market: _raise(KeyboardInterrupt()),
    "exits": lambda self, market: _raise(SystemExit(3)),
    "unspeakable": lambda self, market: _raise(Unspeakable()),
    "raises_surrogate": lambda self, market: _raise(ValueError("\udc80")),
    "lazy_quotes": lambda self, market: Quotes((1 / 0, 1) for _ in range(2)),
    "endless_quotes": lambda self, market: Quotes((market.bid - n, 1) for n in count()),
    "returns_unspeakable": lambda self, market: Unspeakable(),
    "returns_object": lambda self, market: object(),
    "returns_tensor": lambda self, market: Signal(Ambiguous()),
    "surrogate_reason": lambda self, market: Signal(-1.0, reason="\udc80" + "x" * 100_000),
    "reports_exception": lambda self, market: self.report("x", ValueError("\udc80")),
    "reports_unspeakable": lambda self, market: self.report(Unspeakable(), Unspeakable()),
    "reports_endless_causes": lambda self, market: self.report(f"at {market.time_ns}", ""),
    "sets_precision": lambda self, market: _set_precision(self),
    "sets_numpy_errors": lambda self, market: np.seterr(all="raise") and None,
    "cycle": lambda self, market: self.state.items.append(self.state.items),
    "grows": lambda self, market: self.state.items.append(bytes(70 << 20)) if not self.state.items else None,
    "half_an_int": lambda self, market: setattr(self.state, "count", 0.5),
    "deque": lambda self, market: setattr(self.state, "items", deque([1])),
    "hidden_array": lambda self, market: self.state.items.append(np.ones(2)),
    "defaultdict": lambda self, market: setattr(self.state, "table", defaultdict(int)),
    "loops": lambda self, market: _loop(),
    "waits": lambda self, market: time.sleep(600),
    "catches_all": lambda self, market: _loop_and_catch_all(),
    "reports_for_ever": lambda self, market: _loop_and_report(self),
    "shrugs": lambda self, market: _catch_and_go_on(),
    "import_hangs": lambda self, market: _import_what_hangs(),
    "forks": lambda self, market: _use_a_pool(self),
    "leaves_a_thread": lambda self, market: _leave_a_thread(self),
    "changes_folder": lambda self, market: os.chdir("/"),
    "slow": lambda self, market: time.sleep(0.05),
    "unseeded": lambda self, market: Signal(random.choice([-1.0, 1.0]), reason=str(random.random())),
    "os_exit": lambda self, market: os._exit(1),
    "segfault": lambda self, market: ctypes.string_at(0),
    "sigkill": lambda self, market: os.kill(os.getpid(), signal.SIGKILL),
    "c_exit": lambda self, market: ctypes.CDLL(None)._exit(1),
    "compiled_loop": lambda self, market: numba.njit(_spin)(1),
    "compiled_loop_without_lock": lambda self, market: numba.njit(_spin, nogil=True)(1),
}


class Bad(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        mistake: str
        when_loading: bool = False

    class State(tickpaper.State):
        holding: bool = False
        count: int = 0
        items: list = []  # noqa: RUF012
        table: dict = {}  # noqa: RUF012

    def setup(self):
        if self.params.when_loading:
            MISTAKES[self.params.mistake](self, None)

    def on_fill(self, fill):
        self.state.holding = True

    def on_book(self, market):
        return MISTAKES[self.params.mistake](self, market) if self.state.holding else Signal(1.0)

    def on_trades(self, market, trades):
        trades.ids.clear()

    def health(self):
        self.report("from_health", "monitoring asks too, and that is not on the tape")
        return {"\udc80": 1.0}


class SlowInEveryCall(tickpaper.Strategy):
    def on_book(self, market):
        time.sleep(0.05)
        return Signal(1.0)


class HangsInHealth(tickpaper.Strategy):
    def on_book(self, market):
        return Signal(1.0)

    def health(self):
        if self.position.qty:
            _loop()
        return {}


class HangingGate(tickpaper.Gate):
    def on_book(self, market):
        _loop()

    def verdict(self):
        return 1.0, ""


class HangingPortfolio(tickpaper.Portfolio):
    every_s = 0.1

    def on_timer(self):
        if any(position.qty for position in self.positions.values()):
            _loop()
        return dict.fromkeys(self.markets, 1)


class DiesOnRequest(tickpaper.Strategy):
    """Trades, and ends the process whenever the file named by DIE_FILE is there."""

    def on_book(self, market):
        if Path(os.environ.get("DIE_FILE", "/nonexistent")).exists():
            os._exit(1)
        return Signal(1.0 if market.time_ns // 300_000_000 % 2 else -1.0)


class HangingTable(tickpaper.TableStrategy):
    bars = tickpaper.BarNeed("1d", 2)

    def signals(self, frame):
        if frame.close.max() > 5000:
            _loop()
        return frame.close * 0
