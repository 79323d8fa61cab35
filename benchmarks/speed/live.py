"""The daemon over loopback, with tape, journal, logs and metrics on. It and the sender get a core each."""

import contextlib
import itertools
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import goals
import numpy as np
from sender import Sender, generate, symbol_names

HERE = Path(__file__).absolute().parent
KINDS = ("online_softmax", "onnx", "matching_network", "flow_trader", "hopfield_patterns", "dual_attention")
LEARNER = '[strategies.online]\nkind = "online_softmax"\nbalance = 1e7\n'
EVERY_KIND = '[gates.familiar]\nkind = "flow_likelihood"\n' + "".join(
    f'[strategies.{kind}]\nkind = "{kind}"\nbalance = 1e7\n'
    + 'gates = ["familiar"]\n' * (kind == "online_softmax")
    for kind in (*KINDS, "random", "hold", "imbalance")
)
PROBE = f'[strategies.zzz]\nkind = "{HERE / "probe.py"}:Probe"\n'
RETRAINING = """
[strategies.trees]
kind = "onnx"
symbols = {symbols}
inputs = ["return_1", "return_20", "rsi", "macd"]
interval = "1h"
predicts = "return_bps"
retrain = {{trainer = "gbm", every_days = {every_days}, window_days = 90, validation_share = 0}}
"""
HELD_WITHIN_MS = 50
_runs = itertools.count()


class Receiver:
    """tickpaper with these strategies, or cryptofeed if there are none."""

    def __init__(self, options, scratch, symbols, strategies):
        self.folder = scratch / str(next(_runs))
        self.folder.mkdir()
        self.sender = Sender(symbols, self.folder)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.config, notes = self.folder / "config.toml", str(self.folder / "notes")
        self.config.write_text(
            f'[feed]\nsymbols = {symbols}\nws_url = "{self.sender.ws_url}"\n'
            f'rest_url = "{self.sender.rest_url}"\n'
            f'[metrics]\nlisten = "{self.address}"\n{strategies}'
        )
        command = [sys.executable, "-m", "tickpaper", "run", "-c", self.config]
        if not strategies:
            command = [
                Path(options.peers_python).absolute(),
                HERE.parent / "peers/live.py",
                self.sender.ws_url,
                notes,
                *symbols,
            ]
        self._cores = sorted(os.sched_getaffinity(0))
        self.started = time.monotonic()
        with (self.folder / "log").open("w") as log:
            environment = os.environ | {"PROBE_OUTPUT": notes, "SSL_CERT_FILE": str(self.sender.certificate)}
            pinned = ["taskset", "-c", str(self._cores[-1]), *command]
            self.process = subprocess.Popen(pinned, stderr=log, env=environment, cwd=self.folder)

    def __enter__(self):
        os.sched_setaffinity(0, self._cores[:1])
        try:
            self.sender.wait_for_subscriptions()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()
        self.sender.close()
        os.sched_setaffinity(0, self._cores)

    def get(self, path):
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{self.address}{path}") as reply:
            return reply.read()

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def wait_until_idle(self):
        before = -1.0
        while (now := self.cpu_seconds()) > before + 0.2:
            before = now
            self.sender.answer()
            time.sleep(0.5)

    def memory_mb(self):
        return (
            int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1000
        )

    def delays_us(self, due_ns):
        """By frame index; NaN for a frame that is not a book's, or that was never decided on."""
        index, decided_ns = np.frombuffer((self.folder / "notes").read_bytes(), np.int64).reshape(-1, 2).T
        delays = np.full(len(due_ns), np.nan)
        delays[index] = (decided_ns - due_ns[index]) / 1000
        return delays

    def delay_figures(self, sent_ns, window):
        """The 99th percentile in µs, and the figures in words. Time that the host took is nobody's delay."""
        delays, paused = self.delays_us(sent_ns)[window], self.sender.host_paused(sent_ns[window])
        median, p99, p999, worst = np.nanpercentile(delays[~paused], [50, 99, 99.9, 100])
        words = f"median {median:.0f} µs, p99 {p99:.0f} µs, p99.9 {p999:.0f} µs, worst {worst / 1000:.0f} ms"
        if paused.any():
            words += (
                f" (p99 {np.nanpercentile(delays, 99):.0f} µs with the {paused.mean():.1%} that met a pause)"
            )
        return p99, words

    @contextlib.contextmanager
    def scraped(self, every_s):
        done = threading.Event()

        def scrape():
            while not done.wait(every_s):
                self.get("/metrics")

        threading.Thread(target=scrape, daemon=True).start()
        yield
        done.set()


def _holds(options, scratch, symbols, strategies, frames, rate):
    """Whether the last tenth of 5 seconds at this rate is still decided on promptly."""
    frames, warm_up = frames[: 5 * rate], 2 * len(symbols)
    with Receiver(options, scratch, symbols, strategies) as receiver, receiver.scraped(2):
        flood = receiver.sender.flood
        try:
            due_ns = np.concatenate([flood(frames[:warm_up], 500), flood(frames[warm_up:], rate)])
        except OSError:  # it fell so far behind that it hung up
            return False
        time.sleep(0.2)
    last = receiver.delays_us(due_ns)[-len(frames) // 10 :]
    return bool(np.median(last) < HELD_WITHIN_MS * 1000)


def highest_rate(options, scratch, low=14_000, high=100_000):
    symbols = symbol_names(100)
    frames = generate(symbols, 5 * high, options.seed, books_only=True)
    found = {}
    for name, strategies in {"tickpaper, with the online learner": LEARNER + PROBE, "cryptofeed": ""}.items():
        held, failed = low, high
        while failed > 1.04 * held:
            rate = round((held * failed) ** 0.5)
            held, failed = (
                (rate, failed)
                if _holds(options, scratch, symbols, strategies, frames, rate)
                else (held, rate)
            )
        found[name] = held
        beyond = " or fewer" * (held == low) + " or more" * (failed == high)
        print(f"{name}: {held:,} book frames a second{beyond}", flush=True)
    print(f"ratio: {np.divide(*found.values()):.2f}")


def five_hundred_symbols(options, scratch, rate=25_000, seconds=20):
    symbols = symbol_names(500)
    frames = generate(symbols, rate * seconds, options.seed)
    with Receiver(options, scratch, symbols, LEARNER + PROBE) as receiver, receiver.scraped(5):
        before = receiver.cpu_seconds()
        due_ns = receiver.sender.flood(frames, rate)
        busy, memory = (receiver.cpu_seconds() - before) / seconds, receiver.memory_mb()
    braked = "backlog" in (receiver.folder / "log").read_text()
    print(f"500 symbols at {rate:,} frames a second: {busy:.0%} of one core, {memory:.0f} MB")
    print(f"backlog brake: {braked}")
    print("delay in the last 10 s:", receiver.delay_figures(due_ns, slice(-10 * rate, None))[1])


def latency(options, scratch, rate=5000):
    """The learner's minute holds all that the daemon does at its defaults: a checkpoint and a verdict too."""
    symbols = symbol_names(100)
    frames = generate(symbols, 67 * rate, options.seed)
    often = "[storage]\ncheckpoint_every_s = 30\n"  # so that a shorter run has one
    tails = {}
    for name, strategies, warm_up_s, seconds in (
        ("tickpaper, every kind", often + EVERY_KIND + PROBE, 20, 20),
        ("tickpaper, online learner", LEARNER + PROBE, 5, 60),
        ("cryptofeed", "", 5, 20),
    ):
        first, end, closes_bars = warm_up_s * rate, (warm_up_s + seconds) * rate, EVERY_KIND in strategies
        with Receiver(options, scratch, symbols, strategies) as receiver, receiver.scraped(15):
            sender = receiver.sender
            parts = [sender.flood(frames[:first], rate)]
            assert not sender.rest_is_busy(), "the backfill outlasted the warm-up"
            parts.append(sender.pace(frames[first:end], rate))
            closed_ns = time.monotonic_ns()
            if closes_bars:
                sender.close_bars([15, 60])
            parts.append(sender.pace(frames[end : end + 2 * rate], rate))
        tails[name], words = receiver.delay_figures(sent_ns := np.concatenate(parts), slice(first, end))
        print(
            f"{name}, at {(end - first) * 1e9 / np.ptp(parts[1]):,.0f} frames a second: {words}", flush=True
        )
        if closes_bars:
            cleared_ms = (sent_ns[end:] + 1000 * receiver.delays_us(sent_ns)[end:] - closed_ns) / 1e6
            print(f"  a close of both intervals on 100 symbols is cleared in {np.nanmin(cleared_ms):.0f} ms")
    ours, theirs = tails["tickpaper, online learner"] / 1000, tails["cryptofeed"] / 1000
    goals.note("Live delay with the learner, 99th percentile", ours, "ms", "cryptofeed", theirs, theirs)


def during_a_fit(options, scratch, rate=2000, seconds=15, longest_warm_up_s=40):
    """With and without fits running back to back. Those share the daemon's core."""
    symbols = symbol_names(20)
    frames = generate(symbols, (longest_warm_up_s + seconds) * rate, options.seed)
    for name, every_days in (("one fit, long over", 1), ("always fitting", 1e-6)):
        strategies = LEARNER + RETRAINING.format(every_days=every_days, symbols=symbols[:4]) + PROBE
        with Receiver(options, scratch, symbols, strategies) as receiver:
            log, parts, first, before = receiver.folder / "log", [], 0, 0
            while not before:
                assert len(parts) < longest_warm_up_s, f"no fit has ended:\n{log.read_text()[-2000:]}"
                parts.append(receiver.sender.flood(frames[first : first + rate], rate))
                first, before = first + rate, log.read_text().count('"new_model"')
            parts.append(receiver.sender.pace(frames[first : first + seconds * rate], rate))
            swaps = log.read_text().count('"new_model"') - before
        _, words = receiver.delay_figures(np.concatenate(parts), slice(first, None))
        print(f"{name}: {words}; {swaps} swaps")


def memory(options, scratch, rate=40_000):
    """Every kind together cannot hold this rate, so a round is less than the daemon's queue takes."""
    symbols = symbol_names(10)
    frames = generate(symbols, min(options.frames // 10, 100_000), options.seed)
    with Receiver(options, scratch, symbols, EVERY_KIND) as receiver, receiver.scraped(15):
        sizes = []
        for _ in range(10):  # each round starts with snapshots
            receiver.sender.flood(frames, rate)
            receiver.wait_until_idle()
            sizes.append(receiver.memory_mb())
    print(f"10 symbols, every kind: {sizes[0]:.0f} MB after {len(frames):,} frames")
    print(f"after ten times as many: {sizes[-1]:.0f} MB, {sizes[-1] / sizes[0] - 1:+.1%}")


def start_up(options, scratch):
    symbols = symbol_names(2)
    frames = generate(symbols, 20, options.seed)

    def wall_seconds(*arguments):
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "tickpaper", *arguments], check=True, capture_output=True)
        return time.monotonic() - started

    for _ in range(2):  # the first run fills numba's cache
        with Receiver(options, scratch, symbols, EVERY_KIND) as receiver:
            receiver.sender.flood(frames, 1000)
            while not receiver.get("/readyz"):
                time.sleep(0.02)
            ready_s = time.monotonic() - receiver.started
            status_s = min(wall_seconds("status", "-c", receiver.config) for _ in range(3))
    help_s = min(wall_seconds("--help") for _ in range(3))
    print(
        f"start to ready with every kind: {ready_s:.2f} s; status: {status_s:.2f} s; --help: {help_s:.2f} s"
    )
