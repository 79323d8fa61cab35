import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from own_models import OFFLINE
from scripted import write_inputs
from support import replay
from tabular import OFFLINE_FEED, random_candles, replay_frames
from tickpaper import BarFeatures, BarNeed, InputError, events, notebook
from tickpaper.config.in_memory import config_from
from tickpaper.conformance import check
from tickpaper.data.inputs import Inputs
from tickpaper.engine.engine import Engine
from tickpaper.errors import TickpaperError
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.verify import verify
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.snapshot import restore_engine, save_engine

pytestmark = pytest.mark.filterwarnings("ignore")
OWN = Path(__file__).with_name("own_features.py")
FLOW, SHAPE = {"kind": f"{OWN}:Flow"}, {"kind": f"{OWN}:Shape"}


def echo(inputs, **keys):
    return {"kind": f"{OWN}:Echo", "inputs": inputs, **keys}


def fed(signals):
    """By time and symbol."""
    rows = signals[signals.reason.str.startswith("[")]
    return {(row.time_ns, row.symbol): np.array(json.loads(row.reason)) for row in rows.itertuples()}


def windows_of(dataset, names, window):
    found = {}
    for symbol, own in dataset.groupby("symbol"):
        values = own[names].to_numpy()
        for end, time_ns in list(enumerate(own.time_ns, 1))[window - 1 :]:
            if np.isfinite(rows := values[end - window : end]).all():
                found[time_ns, symbol] = rows
    return found


def assert_same(found, wanted, least):
    assert found.keys() == wanted.keys() and len(found) > least
    np.testing.assert_allclose([found[key] for key in wanted], list(wanted.values()), rtol=1e-9, atol=1e-11)


def config_file(folder, text):
    (folder / "features.toml").write_text(OFFLINE + text)
    return folder / "features.toml"


def test_bars_are_fed_as_the_dataset_holds_them_from_any_symbol_and_interval(tmp_path):
    frames = {
        "ADAUSDT": random_candles(200),
        "BTCUSDT": random_candles(200, 1),
        "XRPUSDT": random_candles(200, 2),
    }
    frames["BTCUSDT"] = frames["BTCUSDT"].drop(frames["BTCUSDT"].index[150])
    names = ["slow.stretch", "return_5", "BTCUSDT.mine.range", "close", "mine.stretch", "BTCUSDT.return_1"]
    features = {"mine": SHAPE, "slow": SHAPE | {"interval": "4h", "bars": 3}}
    strategy = echo(names, interval="1h", window=3, symbols=["ADAUSDT", "XRPUSDT"])
    signals = replay_frames(tmp_path, frames, {"m": strategy}, features).signals

    text = (
        f"[features]\nmine.kind = '{OWN}:Shape'\nslow = {{kind = '{OWN}:Shape', interval = '4h', bars = 3}}"
    )
    files = [tmp_path / f"{symbol}.csv" for symbol in frames]
    dataset = notebook.features(files, config=config_file(tmp_path, text), named=names, horizons_s=[7200])
    assert_same(fed(signals), windows_of(dataset[dataset.symbol != "BTCUSDT"], names, 3), 350)
    assert (signals.reason == "a bar that its inputs need did not come").sum() == 2

    own, frame = dataset[dataset.symbol == "ADAUSDT"], frames["ADAUSDT"]
    assert list(own.time_ns) == list((frame.index + pd.Timedelta("1h")).as_unit("ns").asi8)
    np.testing.assert_allclose(own.return_bps_7200s, (frame.close.shift(-2) / frame.close - 1) * 1e4)
    np.testing.assert_allclose(own.return_5, np.log(frame.close).diff(5), atol=1e-12)
    slow = frame.close[3::4]
    slow = ((slow / slow.rolling(3).mean() - 1) * 100).reindex(frame.index).ffill()
    np.testing.assert_allclose(own["slow.stretch"], slow, atol=1e-10)
    assert dataset[dataset.symbol == "BTCUSDT"].return_bps_7200s.isna().sum() == 3


def test_books_are_fed_as_the_dataset_holds_them(tmp_path, two_books):
    names = [
        "bid_price_2",
        "mine.move",
        "z_rsi",
        "ETHUSDT.mine.count",
        "ask_3",
        "ETHUSDT.spread",
        "ask_size_1",
    ]
    strategies = {"m": echo(names, window=4), "twin": echo(["mine.count"])}
    config = {"feed": OFFLINE_FEED, "features": {"mine": FLOW}, "strategies": strategies}
    signals = notebook.replay(two_books, config).signals
    config = config_file(tmp_path, f"[features.mine]\nkind = '{OWN}:Flow'")
    dataset = notebook.features(two_books, config=config, named=names, levels=1)
    assert_same(fed(signals[signals.strategy == "m"]), windows_of(dataset, names, 4), 100)
    # Two strategies use it, and it still sees each message once.
    counts = [
        rows.item()
        for (_, symbol), rows in fed(signals[signals.strategy == "twin"]).items()
        if symbol[0] == "B"
    ]
    assert counts == list(range(1, len(counts) + 1))
    warm = dataset.dropna()
    np.testing.assert_allclose((warm.bid_price_1 + warm.ask_price_1) / 2, warm.mid)
    np.testing.assert_allclose(
        2 * warm.bid_size_1 / (warm.bid_size_1 + warm.ask_size_1) - 1, warm.imbalance, atol=1e-9
    )


def test_bar_features_on_a_tape_are_fed_to_bars_and_to_books(tmp_path, planted_minutes):
    names, shape = ["mine.stretch", "return_1"], SHAPE | {"interval": "1m", "bars": 2}
    strategies = {"bars": echo(names, interval="1m", window=2), "books": echo(["mine.range", "mid"])}
    config = {"feed": OFFLINE_FEED, "features": {"mine": shape}, "strategies": strategies}
    signals = notebook.replay(planted_minutes, config).signals
    config = config_file(tmp_path, f"[features.mine]\nkind = '{OWN}:Shape'\ninterval = '1m'\nbars = 2")
    at_bars = signals[signals.strategy == "bars"]
    at_bars = at_bars.assign(time_ns=at_bars.time_ns // 60_000_000_000 * 60_000_000_000)
    assert_same(
        fed(at_bars),
        windows_of(notebook.features(planted_minutes, config=config, interval="1m"), names, 2),
        3,
    )
    wanted = windows_of(notebook.features(planted_minutes, config=config), ["mine.range", "mid"], 1)
    assert_same(fed(signals[signals.strategy == "books"]), wanted, 100)


def signals_of(document, stream, restore_every=None):
    loader, rows = PluginLoader(Path()), []
    engine = Engine(loader)
    with config_from(document) as config:
        engine.handle(events.Configure(0, config.settings))
        for count, event in enumerate(stream, 1):
            engine.handle(event)
            if restore_every and count % restore_every == 0:
                rows += engine.take_rows()
                saved = msgspec.msgpack.encode(save_engine(engine))
                engine = restore_engine(msgspec.msgpack.decode(saved, type=StoredEngine), loader)
    return [row for row in rows + engine.take_rows() if row.table == "signals"]


def test_a_restore_keeps_features_and_windows_and_a_gap_empties_the_window(two_books):
    stream = list(Inputs([two_books], print).events())[:500]
    books = [each for each in stream if type(each) is events.BookUpdate]
    snapshots = [next(each for each in books if each.symbol == symbol) for symbol in ("BTCUSDT", "ETHUSDT")]
    at_ns = stream[300].time_ns
    stream[301:301] = [events.Disconnected(at_ns, ("BTCUSDT", "ETHUSDT"), "test")]
    stream[302:] = [
        msgspec.structs.replace(each, time_ns=at_ns + step) for step, each in enumerate(snapshots * 8)
    ]
    document = {
        "features": {"mine": FLOW},
        "strategies": {"m": echo(["mine.count", "ETHUSDT.mine.move"], window=5)},
    }
    straight = signals_of(document, stream)
    assert len(straight) > 50 and signals_of(document, stream, 7) == straight
    assert 0 < len([row for row in straight if row.time_ns >= at_ns and row.symbol == "ETHUSDT"]) <= 8 - 4


def test_a_restore_keeps_the_wait_for_another_symbols_bar(two_books):
    start = next(Inputs([two_books], print).events())
    stream, minute = [start], 60 * 10**9
    for count in range(1, 6):
        open_ns = start.time_ns // minute * minute + count * minute
        for late_ns, symbol in enumerate(("ETHUSDT", "BTCUSDT")):
            prices = dict.fromkeys(("open", "high", "low", "close", "volume"), 100.0 * count + late_ns)
            keys = {"symbol": symbol, "interval": "1m", "open_ns": open_ns, "closed": True, **prices}
            stream.append(events.Kline(time_ns=open_ns + minute + late_ns, **keys))
    document = {"strategies": {"m": echo(["close", "BTCUSDT.close"], interval="1m", symbols=["ETHUSDT"])}}
    straight = signals_of(document, stream)
    assert [json.loads(row.reason) for row in straight] == [[[100 * n, 100 * n + 1]] for n in range(1, 6)]
    assert signals_of(document, stream, 1) == straight


def test_a_feature_that_raises_stops_only_its_models_and_refuses_a_dataset(tmp_path, two_books):
    strategies = {"m": echo(["mine.count"]), "other": echo(["mid"])}
    config = {"feed": OFFLINE_FEED, "features": {"mine": FLOW | {"fails_at": 10}}, "strategies": strategies}
    tables = notebook.replay(two_books, config)
    counts = tables.signals.strategy.value_counts()
    assert counts["m"] == 2 * 9 and counts["other"] > 100 and "feature_failed" in set(tables.notices.event)
    with pytest.raises(InputError, match=r"features\.mine failed: AssertionError"):
        notebook.features(
            two_books, config=config_file(tmp_path, f"[features.mine]\nkind = '{OWN}:Flow'\nfails_at = 10")
        )


def test_bar_features_that_raise_cost_their_models_only_that_bar(planted_minutes):
    asked = []

    class Moody(BarFeatures):
        bars = BarNeed("1m", 1)

        def table(self, frame):
            if frame.index[0].year == 2026:  # and not the generated bars at load
                asked.append(minute := frame.index[-1].minute)
                assert minute != 2
            return pd.DataFrame({"minute": frame.index.minute}, frame.index)

    strategies = {"bars": echo(["mine.minute"], interval="1m"), "books": echo(["mine.minute"])}
    config = {"feed": OFFLINE_FEED, "features": {"mine": {"kind": Moody}}, "strategies": strategies}
    tables = notebook.replay(planted_minutes, config)
    for name in strategies:
        minutes = {rows.item() for rows in fed(tables.signals[tables.signals.strategy == name]).values()}
        assert minutes & {1, 2, 3} == {1, 3}
    assert set(tables.refusals.query("cause == 'feature_failed'").strategy) == set(strategies)
    assert (asked.count(1), asked.count(2)) == (1, 2)


def test_the_file_is_pinned_by_hash(tmp_path):
    files, instruments = write_inputs(tmp_path, random_candles(30))
    shutil.copy(OWN, tmp_path / "mine.py")
    strategy = f"kind = '{OWN}:Echo'\ninputs = ['mine.range']\ninterval = '1h'"
    config = f"{OFFLINE}[features.mine]\nkind = 'mine.py:Shape'\n[strategies.m]\n{strategy}"
    replay(files, config, tmp_path / "state", instruments)
    (tmp_path / "mine.py").unlink()
    assert verify(StateFolder(tmp_path / "state")).rows["signals"] == 30
    next((tmp_path / "state").glob("models/*/mine.py")).write_text("")
    with pytest.raises(TickpaperError, match="was altered"):
        verify(StateFolder(tmp_path / "state"))


def test_a_dataset_refuses_bar_features_that_live_would_not_get(tmp_path):
    files, _ = write_inputs(tmp_path, random_candles(300))
    (tmp_path / "mine.py").write_text(OWN.read_text().replace("rolling(self.params.bars)", "ewm(span=10)"))
    with pytest.raises(InputError, match=r"features\.mine: it needs a longer warm-up, of \d+ bars"):
        notebook.features(files, config=config_file(tmp_path, "[features.mine]\nkind = 'mine.py:Shape'"))


def test_the_survey_of_bars(tmp_path):
    from tickpaper.datasets.opening import make_dataset, open_for
    from tickpaper.datasets.table import Recipe

    frame = random_candles(400)
    files, _ = write_inputs(tmp_path, frame)
    recipe = Recipe(inputs=["SOLUSDT.return_1"], threshold_bps=10)
    dataset = make_dataset(*open_for(files, recipe, None, print), print)
    list(dataset.tables())
    health = {found.feature: found.findings for found in dataset.health()}
    assert (health["return_1"], health["funding_rate"]) == ("ok", "constant")
    assert health["SOLUSDT.return_1"] == "duplicates return_1" and "taker_buy_share" not in health
    moves_bps, found = (frame.close.pct_change(4) * 1e4).dropna(), list(dataset.moves())[1]
    assert found.mean_move_bps == pytest.approx(moves_bps.abs().mean())
    assert found.class_shares[2] == pytest.approx((moves_bps > 10).mean())


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (echo(["mine.mvoe"]), "did you mean move"),
        (echo(["yours.move"]), r"no \[features.yours\]"),
        (echo(["mine.move"], interval="1h"), "it is of the book"),
        (echo(["shape.range"], interval="4h"), "shorter than"),
        (echo(["return_1"]), "set an interval"),
        (echo(["rsi", "rsi"]), "more than once"),
        (echo(["SOLUSDT.rsi"]), "SOLUSDT is not in feed.symbols"),
        ({"kind": "onnx", "inputs": ["rsi"]}, "needs a `model`"),
    ],
)
def test_inputs_that_cannot_be_served_are_refused(strategy, message):
    document = {"feed": {"symbols": ["BTCUSDT"]}, "features": {"mine": FLOW, "shape": SHAPE}}
    with pytest.raises(InputError, match=message), config_from(document | {"strategies": {"m": strategy}}):
        pass


@pytest.mark.parametrize(
    "keys",
    [
        {"inputs": ["return_1", "SOLUSDT.funding_rate"], "interval": "1h"},
        pytest.param({"inputs": ["BTCUSDT.mid"]}, marks=pytest.mark.slow),
    ],
)
def test_a_model_on_named_inputs_conforms(keys):
    found = check(f"{OWN}:Echo", **keys, window=2)
    assert found and found.answers
