"""Passing over what concerns nobody gives the journal that handling every event gives."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from scripted import along, write_inputs
from support import replay
from tickpaper.engine import engine
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.quiet_frames import FramePlayer
from tickpaper.risk.monitor import RiskMonitor
from tickpaper.rows import ROW_TYPES
from tickpaper.simulator import GeneratedMarket

MOODY = Path(__file__).with_name("moody.py")
TABLES = [row.table for row in ROW_TYPES] + ["accounts"]


def journal_of(state):
    with closing(sqlite3.connect(state / "journal.sqlite")) as db:
        return {table: db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() for table in TABLES}


def each_event(driven, run):
    for event in run.events():
        driven.handle(event)


def assert_the_same_both_ways(files, config, instruments, folder, monkeypatch, counted):
    """Returns the share of the calls of that method of a feed which the fast path spared."""
    calls, method = [], getattr(SymbolFeed, counted)
    monkeypatch.setattr(SymbolFeed, counted, lambda *arguments: calls.append(0) or method(*arguments))
    replay(files, config, folder / "fast", instruments)
    left = len(calls)
    monkeypatch.setattr(engine, "play_candles", each_event)
    monkeypatch.setattr(FramePlayer, "play", lambda player, run: each_event(player._engine, run))
    monkeypatch.setattr(RiskMonitor, "is_within_bands", lambda self: False)
    monkeypatch.setattr(RiskMonitor, "has_outgrown_bands", True)
    monkeypatch.setattr("tickpaper.risk.monitor.ROOM_FOR_MARKS", 0)  # so the limits are tested at every price
    replay(files, config, folder / "slow", instruments)
    fast, slow = journal_of(folder / "fast"), journal_of(folder / "slow")
    for table in TABLES:
        first = next(
            (pair for pair in zip(fast[table], slow[table], strict=False) if pair[0] != pair[1]), None
        )
        assert first is None and len(fast[table]) == len(slow[table]), (table, first)
    return 1 - left / (len(calls) - left)


def account_terms(draw, loss_scale=1):
    terms = [f"notional = {draw.choice([1000, 1000, 15_000, 90_000])}", "leverage = 20"]
    daily, drawdown = draw.choice([loss_scale, 10, 100]), draw.choice([3 * loss_scale, 25, 100])
    limits = f"max_daily_loss_pct = {daily}, max_drawdown_pct = {drawdown}"
    terms.append(f"limits = {{{limits}, max_position_leverage = 20, max_gross_leverage = 20}}")
    terms.append(f"broker = {{latency_ms = {draw.choice([0, 250, 250])}}}")
    if draw.random() < 0.25:
        terms.append(
            f"execution = {{style = 'post_only', timeout_s = {draw.choice([20 * loss_scale, 500])}}}"
        )
    if draw.random() < 0.2:
        terms.append("sizing = {method = 'volatility_target', annual_volatility_pct = 100}")
    return "\n".join(terms) + "\n"


def random_candles(draw, seed, is_odd):
    walk, count = np.random.default_rng(seed), draw.randrange(1500, 2000) if is_odd else 2000
    path = 100 * np.exp(np.cumsum(walk.standard_t(3, 3 * count + 1) * 3e-4))
    interval = "5min" if is_odd and draw.random() < 0.3 else "min"
    frame = along(path, 3, interval=interval, funding_rate=1e-4)
    if seed // 3 % 2:  # enough, with leverage, for funding alone to halt an account
        frame["funding_rate"] = walk.choice([1e-4, 2e-4, 3e-4, 4e-3, -4e-3], count)
    frame["volume"] = walk.integers(1, 100, count).astype(float)
    frame["taker_buy_volume"] = np.where(walk.random(count) < 0.002, np.nan, 0.5)
    frame.iloc[700:705] = [*[frame.close.iloc[699]] * 4, 0, 1e-4, 0]
    frame.loc[walk.random(count) < 0.05, "open"] = frame.high
    return frame.drop(frame.index[900:930]).iloc[draw.randrange(50) :] if is_odd else frame


def candle_config(draw, seed, finest):
    config = f"[gates.fickle]\nkind = '{MOODY}:Fickle'\n"
    for number in range(draw.choice([1, 1, 2, 3])):
        own, interval = f"seed = {seed + number}\n", f"interval = '{draw.choice([finest, finest, '15m'])}'\n"
        kinds = [
            f"kind = '{MOODY}:OnBars'\n{own}{interval}patience = 150\n",
            f"kind = '{MOODY}:OnBars'\n{own}{interval}patience = 150\ncolumns = ['taker_buy_volume']\n",
            f"kind = '{MOODY}:OnTwoIntervals'\n{own}{interval}patience = 150\n",
            f"kind = '{MOODY}:OnBooks'\n{own}patience = 150\n",
            f"kind = '{MOODY}:Table'\n{own}{interval}",
            "kind = 'hold'\n",
            f"kind = 'random'\n{own}every_s = 3000\n",
        ]
        gates = "gates = ['fickle']\n" * (draw.random() < 0.2)
        kind = kinds[(seed + number * draw.randrange(7)) % 7]
        config += f"[strategies.s{number}]\n{kind}{gates}{account_terms(draw)}"
    return config


def seeds(quick, in_all):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, in_all))]


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_on_random_candles(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("tickpaper.plugins.agreement.CHECKED_ROWS", 100)
    monkeypatch.setattr("tickpaper.data.bookless.CANDLES_AT_ONCE", 701)
    draw = random.Random(seed)
    symbols = ["SOLUSDT", "ADAUSDT", "XRPUSDT"][: draw.choice([1, 1, 2, 3])]
    frames = {
        symbol: random_candles(draw, 3 * seed + n, draw.random() < 0.4) for n, symbol in enumerate(symbols)
    }
    finest = (
        "5m"
        if any(np.diff(frame.index).min() > np.timedelta64(1, "m") for frame in frames.values())
        else "1m"
    )
    files, instruments = write_inputs(tmp_path, frames)
    assert_the_same_both_ways(
        files, candle_config(draw, seed, finest), instruments, tmp_path, monkeypatch, "on_candle"
    )


@pytest.mark.parametrize("kind", ["Table'", "OnBars'\npatience = 300"])
def test_most_candles_are_passed_over(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("tickpaper.plugins.agreement.CHECKED_ROWS", 100)
    files, instruments = write_inputs(tmp_path, random_candles(random.Random(0), 0, False))
    config = f"[strategies.s]\nkind = '{MOODY}:{kind}\nseed = 1\n"
    assert assert_the_same_both_ways(files, config, instruments, tmp_path, monkeypatch, "on_candle") > 0.5


def test_a_hook_sees_the_marks_of_symbols_that_have_no_hook_to_call(tmp_path, monkeypatch):
    frames = {
        name: random_candles(random.Random(0), n, False)[:300]
        for n, name in enumerate(["SOLUSDT", "ADAUSDT"])
    }
    files, instruments = write_inputs(tmp_path, frames)
    config = f"[strategies.s]\nkind = '{MOODY}:Watchful'\n[strategies.t]\nkind = '{MOODY}:Table'\nseed = 1\n"
    assert assert_the_same_both_ways(files, config, instruments, tmp_path, monkeypatch, "on_candle") > 0.5


def rough_tape(draw, market, seconds):
    """A generated market, with the faults of a real recording, and a minute of klines and funding."""
    lines, snapshots, skipping_until_ns, late = [], {}, 0, []
    for time_ns, frame in market.frames(seconds):
        message, luck = json.loads(frame), draw.random()
        kind, _, symbol = message["topic"].replace(".50.", ".").partition(".")
        if kind == "tickers" and luck < 0.02:
            message["data"] |= {"fundingRate": draw.choice(["0.0001", "0.003"])}
            message["data"] |= {"nextFundingTime": str((time_ns // (40 * 10**9) + 1) * 40_000)}
        if kind == "orderbook":
            book = snapshots.setdefault(symbol, {"b": {}, "a": {}})
            for side in "ba":
                book[side] |= dict(message["data"][side])
            if luck < 0.01:
                message["type"] = "snapshot"
                message["data"] |= {
                    side: [each for each in book[side].items() if float(each[1])] for side in "ba"
                }
            elif luck > 0.9996:
                continue
        if luck > 0.99993:
            skipping_until_ns = time_ns + 12 * 10**9
        sent = [message]
        if kind == "publicTrade" and luck < 0.003:
            late.append(message)
        elif late and luck < 0.2:
            sent.append(late.pop())
        elif kind == "tickers" and symbol == "SOLUSDT" and luck > 0.9:
            bar = dict.fromkeys(("open", "high", "low", "close", "volume"), "100")
            bar |= {"start": time_ns // (60 * 10**9) * 60_000, "interval": "1", "confirm": luck > 0.998}
            sent.append({"topic": f"kline.1.{symbol}", "data": [bar]})
        if time_ns >= skipping_until_ns:
            lines += [
                b"%d %s\n" % (time_ns, json.dumps(each, separators=(",", ":")).encode()) for each in sent
            ]
    return lines


def tape_config(draw, seed):
    config = f"[gates.jumpy]\nkind = '{MOODY}:Jumpy'\n"
    for number in range(draw.choice([1, 1, 2, 3])):
        own, every_s = f"seed = {seed + number}\n", draw.choice([0.7, 3])
        kinds = [
            f"kind = '{MOODY}:OnTimer'\n{own}reach = 0.0003\nevery_s = {every_s}\npatience = 15\n",
            f"kind = '{MOODY}:OnBars'\n{own}reach = 0.0005\npatience = 2\n",
            f"kind = 'random'\n{own}every_s = 7\n",
            f"kind = '{MOODY}:OnEachBook'\n{own}reach = 0.0003\npatience = 300\n",
            f"kind = '{MOODY}:Rotating'\n",
            "kind = 'hold'\n",
        ]
        kind, gates = (
            kinds[(seed + number * draw.randrange(6)) % 6],
            "gates = ['jumpy']\n" * (draw.random() < 0.15),
        )
        config += f"[strategies.s{number}]\n{kind}{gates}{account_terms(draw, 0.1)}"
    return config


def write_tape(draw, seed, symbols, seconds, folder):
    market = GeneratedMarket(symbols, seed=seed)
    lines = rough_tape(draw, market, seconds)
    (folder / "instruments.json").write_text(json.dumps(market.instruments_reply()))
    cut = draw.randrange(len(lines))
    for name, part in (("a.tape", lines[:cut]), ("b.tape", lines[cut:])):
        (folder / name).write_bytes(b"".join(part))
    return [folder / "a.tape", folder / "b.tape"], folder / "instruments.json"


@pytest.mark.parametrize("seed", seeds(6, 120))
def test_on_random_tapes(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("tickpaper.engine.quiet_frames.WORTH_FRAMES", 0)
    monkeypatch.setattr("tickpaper.data.decoded_cache.FRAMES_A_BLOCK", 1500)
    draw = random.Random(seed)
    symbols = draw.sample(["SOLUSDT", "ADAUSDT", "XRPUSDT"], draw.choice([1, 1, 2]))
    files, instruments = write_tape(draw, seed, symbols, 420 if seed % 6 == 1 else 130, tmp_path)
    followed = f"[feed]\nsymbols = {symbols[:1]}\n" * (draw.random() < 0.2)
    spared = assert_the_same_both_ways(
        files, followed + tape_config(draw, seed), instruments, tmp_path, monkeypatch, "on_book"
    )
    assert spared > 0.1
