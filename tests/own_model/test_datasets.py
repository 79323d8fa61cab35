import json
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from own_models import linear_model
from support import START_NS, tickpaper, write_market
from tickpaper import FEATURE_NAMES, InputError, notebook
from tickpaper.data.inputs import Inputs
from tickpaper.datasets import BOOK_COLUMNS, read_rows, rows
from tickpaper.datasets.table import BookDataset, Recipe
from tickpaper.simulator import GeneratedMarket, serve_in_thread

SPY = """
from tickpaper_strategies.onnx_classifier import OnnxClassifier

class Spy(OnnxClassifier):
    class Params(OnnxClassifier.Params, frozen=True):
        log: str = ""

    def on_book(self, market):
        signal = super().on_book(market)
        if market.warm:
            with open(f"{self.params.log}-{market.symbol}", "ab") as log:
                log.write(self.row.tobytes())
        return signal
"""
Z_COLUMNS = [f"z_{name}" for name in FEATURE_NAMES]


def tape_of(path, books):
    """Each is (seconds, bids, asks), or (seconds, None, None) for a delta that skips an update id."""
    lines = []
    for number, (seconds, bids, asks) in enumerate(books, 2):
        time_ns, kind = START_NS + round(seconds * 1e9), "snapshot" if bids else "delta"
        data = {"b": [list(map(str, x)) for x in bids or ()], "a": [list(map(str, x)) for x in asks or ()]}
        data |= {"s": "TESTUSDT", "u": number if bids else number + 5, "seq": number}
        frame = {"topic": "orderbook.50.TESTUSDT", "type": kind, "ts": time_ns // 10**6, "data": data}
        lines.append(f"{time_ns} {json.dumps(frame)}\n")
    path.write_text("".join(lines))
    return path


def quotes(*pairs):
    return [(s, mid and [(mid - 0.5, 1)], mid and [(mid + 0.5, 1)]) for s, mid in pairs]


def test_rows_equal_what_a_live_model_was_fed_bit_for_bit(tmp_path):
    feeds = {
        "single": ((1, 12), np.float32, "", Z_COLUMNS[:12]),
        "double": ((None, 13), np.float64, "", Z_COLUMNS),
        "raw": ((1, 13), np.float64, 'scaling = "none"', list(FEATURE_NAMES)),
        "book": ((1, 2, 20), np.float32, "", list(BOOK_COLUMNS)),
    }
    (tmp_path / "spy.py").write_text(SPY)

    def wait_for_rows(count):
        log, deadline = tmp_path / "single-BTCUSDT", time.monotonic() + 120
        while not log.exists() or log.stat().st_size < count * 48:
            assert daemon.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)

    with serve_in_thread(GeneratedMarket(["BTCUSDT", "ETHUSDT"]), speed=10) as exchange:
        config = f'[feed]\nws_url = "{exchange.ws_url}"\nrest_url = "{exchange.rest_url}"\n'
        config += 'symbols = ["BTCUSDT", "ETHUSDT"]\n[metrics]\nlisten = "127.0.0.1:0"\n'
        for name, (shape, dtype, keys, _) in feeds.items():
            linear_model(tmp_path / f"{name}.onnx", shape, dtype)
            config += (
                f'[strategies.{name}]\nkind = "spy.py:Spy"\nmodel = "{name}.onnx"\nlog = "{name}"\n{keys}\n'
            )
        (tmp_path / "config.toml").write_text(config)
        with subprocess.Popen([sys.executable, "-m", "tickpaper", "run"], cwd=tmp_path) as daemon:
            try:
                wait_for_rows(150)
                exchange.faults.skip_delta("BTCUSDT")
                wait_for_rows(500)
            finally:
                daemon.send_signal(signal.SIGTERM)

    result = tickpaper("features", "state", "-o", "rows.parquet", "--normalised", "--book", cwd=tmp_path)
    assert "book_resync" in result.stderr
    table = pd.read_parquet(tmp_path / "rows.parquet").dropna()
    assert set(table.symbol) == {"BTCUSDT", "ETHUSDT"}
    for name, (_, dtype, _, columns) in feeds.items():
        for symbol, own in table.groupby("symbol"):
            assert own[columns].to_numpy(dtype).tobytes() == (tmp_path / f"{name}-{symbol}").read_bytes()


def test_returns_are_to_the_mid_that_stood_at_the_horizon(tmp_path):
    books = quotes((0, 100), (0.5, 101), (1.2, 99), (1.5, 101), (2.1, 101), (2.6, 101))
    table = notebook.features(tape_of(tmp_path / "a.tape", books), horizons_s=[1], threshold_bps=50)
    np.testing.assert_allclose(table.return_bps_1s, [100, 0, 2 / 99 * 1e4, 0, np.nan, np.nan])
    np.testing.assert_equal(table.label_1s.to_numpy(), [2, 1, 2, 1, np.nan, np.nan])


@pytest.mark.filterwarnings("ignore:.*book_resync")
@pytest.mark.parametrize(("gap", "later_s"), [([(1.6, None)], 1.7), ([], 12)], ids=["skipped id", "silence"])
def test_no_label_crosses_a_gap(tmp_path, gap, later_s):
    books = quotes((0, 100), (1, 99), (1.5, 99), *gap, (later_s, 200), (later_s + 1, 202))
    table = notebook.features(tape_of(tmp_path / "a.tape", books), horizons_s=[1], threshold_bps=5)
    np.testing.assert_equal(table.label_1s.to_numpy(), [0, np.nan, np.nan, 2, np.nan])


def test_returns_equal_a_merge_by_pandas_whatever_the_block_size(short, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_PER_BLOCK", 37)
    for _, own in notebook.features(short, horizons_s=[0.5, 7]).groupby("symbol"):
        for horizon_s in (0.5, 7):
            due = pd.DataFrame({"time_ns": own.time_ns + int(horizon_s * 1e9)})
            later = pd.merge_asof(due, own[["time_ns", "mid"]], on="time_ns").mid.to_numpy()
            wanted = np.where(due.time_ns <= own.time_ns.max(), (later / own.mid - 1) * 1e4, np.nan)
            np.testing.assert_allclose(own[f"return_bps_{horizon_s}s"], wanted)


def test_the_book_tensor_is_shares_of_the_top_twenty(tmp_path):
    bids, asks = [(100 - level, level + 1) for level in range(25)], [(101, 30), (102, 60)]
    table = notebook.features(tape_of(tmp_path / "a.tape", [(s, bids, asks) for s in range(100)]), book=True)
    assert table.bid_1[:99].isna().all()
    wanted = np.array([*range(1, 21), 30, 60, *[0] * 18]) / 300
    np.testing.assert_array_equal(table[list(BOOK_COLUMNS)].iloc[-1], wanted)


def test_memory_does_not_grow_with_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_PER_BLOCK", 200)

    def held_bytes(count):
        tape = tape_of(tmp_path / f"{count}.tape", quotes(*((s / 10, 100 + s % 7) for s in range(count))))
        blocks, most = read_rows([tape], print, [5], book=True), 0
        next(blocks)
        tracemalloc.start()
        for _ in blocks:
            found = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/datasets/*")])
            most = max(most, sum(trace.size for trace in found.traces))
        tracemalloc.stop()
        return most

    assert 0 < held_bytes(6000) < 1.5 * held_bytes(1500)


def test_the_profile_finds_sick_features_and_prices_a_round_trip(tmp_path):
    # One level a side, so the depth ratio is the imbalance again; no trades; a mid that only rises.
    books = [(s, [(1000 + s, 1 + s % 5)], [(1001 + s, 2)]) for s in range(200)]
    dataset = BookDataset(Inputs([tape_of(tmp_path / "a.tape", books)], print), Recipe(horizons_s=[2]), print)
    dataset.write(tmp_path / "a.parquet")
    health = {found.feature: found.findings for found in dataset.health()}
    assert (health["imbalance"], health["depth_ratio"]) == ("ok", "duplicates imbalance")
    assert (health["vpin"], health["rsi"]) == ("constant", "saturated")
    [moves], mids = dataset.moves(), 1000.5 + np.arange(200)
    assert moves.labelled == 198
    assert moves.mean_move_bps == pytest.approx(np.mean(2e4 / mids[:-2]))
    assert moves.round_trip_bps == pytest.approx(11 + np.mean(1e4 / mids))
    assert moves.class_shares == pytest.approx([0, 1 / 3, 2 / 3], abs=0.01)
    stored = json.loads(parquet.read_metadata(tmp_path / "a.parquet").metadata[b"tickpaper"])
    assert stored["thresholds_bps"] == {"2s": pytest.approx(np.quantile(2e4 / mids[:-2], 1 / 3))}


def test_plain_features_has_only_the_fixed_columns(tmp_path):
    tape, _ = write_market(tmp_path, GeneratedMarket(["BTCUSDT"]), 5)
    result = tickpaper("features", tape, "-o", tmp_path / "a.csv")
    assert list(pd.read_csv(tmp_path / "a.csv")) == ["time_ns", "symbol", "mid", *FEATURE_NAMES]
    assert "round trip" in result.stdout


@pytest.mark.parametrize(
    "options", [{"horizons_s": [0]}, {"horizons_s": [float("nan")]}, {"threshold_bps": -1}], ids=str
)
def test_impossible_labels_are_refused(short, options):
    with pytest.raises(InputError, match="must be from"):
        notebook.features(short, **options)
