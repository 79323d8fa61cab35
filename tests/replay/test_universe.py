"""A universe chosen by turnover: in replays, in downloads and in the daemon."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from service import sabotage
from service.rig import HOLD, Rig
from service.tapes import records, tape_files
from support import export, replay, tickpaper, write_market
from tickpaper.commands.history import history
from tickpaper.errors import InputError
from tickpaper.simulator import GeneratedMarket, GivenPast, serve_in_thread
from tickpaper.units import DAY, HOUR, MILLISECOND, SECOND

START_NS = pd.Timestamp("2025-01-01", tz="UTC").value
FEED = '[feed]\nrest_url = "http://127.0.0.1:9"\n[feed.universe]\ntop = {}\ndays = {}\n'
HOLDER = '[strategies.hold]\nkind = "hold"\n'
NEEDS_BARS = """
import tickpaper

class Long(tickpaper.Strategy):
    bars = tickpaper.BarNeed("4h", 6)

    def on_bar(self, market, bars):
        return tickpaper.Signal(1, reason=" ".join(str(at) for at in bars["open_ns"]))
"""
PORTFOLIO = """
import tickpaper

class All(tickpaper.Portfolio):
    bars = tickpaper.BarNeed("4h", 2)

    def on_bars(self, bars):
        return dict.fromkeys(bars, 1)
"""


def hourly(folder, volumes):
    """`volumes` is by symbol and day, and comes in the day's last hour."""
    frames = []
    for symbol, by_day in volumes.items():
        volume = np.ones((len(by_day), 24))
        volume[:, -1] = by_day
        times = pd.to_datetime(START_NS + HOUR * np.arange(volume.size), utc=True)
        prices = {"open": 100.01, "high": 100.02, "low": 99.99, "close": 100.01}
        frames.append(pd.DataFrame({"time": times, "symbol": symbol, **prices, "volume": volume.ravel()}))
    pd.concat(frames).to_parquet(path := folder / "candles.parquet")
    return path


def members_by_day(state):
    members, by_day = set(), {}
    for row in export(state, "notices"):
        if row["event"].startswith("universe_"):
            members = members ^ set(row["detail"].split(", "))
            by_day[int(row["time_ns"]) // DAY] = members
    return by_day


def test_a_symbol_trades_from_the_day_after_it_leads_already_warm_and_is_closed_when_it_drops(tmp_path):
    candles = hourly(tmp_path, {"AUSDT": [500] * 6, "BUSDT": [100, 100, 900, 900, 100, 100]})
    (tmp_path / "long.py").write_text(NEEDS_BARS)
    replay(candles, FEED.format(1, 1) + '[strategies.s]\nkind = "long.py:Long"', tmp_path / "state")
    fills = [
        ((int(row["time_ns"]) - START_NS) // HOUR, row["symbol"], row["side"])
        for row in export(tmp_path / "state", "fills")
    ]
    assert fills == [
        (24, "AUSDT", "buy"),
        (72, "AUSDT", "sell"),
        (76, "BUSDT", "buy"),
        (120, "BUSDT", "sell"),
        (124, "AUSDT", "buy"),
    ]
    for row in export(tmp_path / "state", "signals"):
        if row["reason"] != "warming up":
            closed_ns = int(row["time_ns"])
            assert row["reason"].split() == [str(closed_ns - back * 4 * HOUR) for back in range(6, 0, -1)]


def test_a_portfolio_sees_symbols_come_and_go_and_the_replay_verifies(tmp_path):
    candles = hourly(tmp_path, {"AUSDT": [500] * 5, "BUSDT": [100, 100, 900, 900, 900], "CUSDT": [999] * 5})
    (tmp_path / "all.py").write_text(PORTFOLIO)
    replay(candles, FEED.format(2, 1) + '[strategies.s]\nkind = "all.py:All"', tmp_path / "state")
    fills = [
        ((int(row["time_ns"]) - START_NS) // HOUR, row["symbol"], row["side"])
        for row in export(tmp_path / "state", "fills")
    ]
    assert fills == [
        (8, "AUSDT", "buy"),
        (8, "BUSDT", "buy"),
        (24, "BUSDT", "sell"),
        (28, "CUSDT", "buy"),
        (72, "AUSDT", "sell"),
        (76, "BUSDT", "buy"),
    ]
    tickpaper("verify", tmp_path / "state")


def test_the_choice_is_that_of_pandas_on_real_candles(tmp_path, shared_data):
    table = pd.read_parquet(shared_data / "candles" / "universe-1d.parquet")
    time_column = next(name for name in table if "time" in name or "date" in name)
    table = table[table[time_column].isin(sorted(table[time_column].unique())[-120:])]
    table.to_parquet(tmp_path / "universe.parquet")
    replay(tmp_path / "universe.parquet", FEED.format(10, 7) + HOLDER, tmp_path / "state")
    turnover = table.assign(value=table.close * table.volume).pivot(
        index=time_column, columns="symbol", values="value"
    )
    known = turnover.fillna(0).rolling(7, min_periods=1).sum().where(turnover > 0).shift(1).iloc[1:]
    chosen, members = members_by_day(tmp_path / "state"), None
    assert len(chosen) > 10
    for day, row in known.iterrows():
        members = chosen.get(pd.Timestamp(day).value // DAY, members)
        assert members == set(row.nlargest(10).index)


def test_a_recording_is_ranked_by_its_first_minute_of_trades(tmp_path):
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT", "SMALLUSDT"]), 62)
    replay(tape, FEED.format(1, 7) + HOLDER, tmp_path / "state", instruments)
    [fill] = export(tmp_path / "state", "fills")
    assert fill["symbol"] == "BTCUSDT" and int(fill["time_ns"]) % DAY > 60 * SECOND


def test_a_misspelt_key_and_candles_without_volume_are_refused(tmp_path):
    candles = hourly(tmp_path, {"AUSDT": [1, 1]})
    with pytest.raises(InputError, match=r"feed\.universe\.tops; did you mean top"):
        replay(candles, FEED.format(1, 1) + "tops = 3", tmp_path / "state")
    pd.read_parquet(candles).drop(columns="volume").to_parquet(candles)
    with pytest.raises(InputError, match="with a volume"):
        replay(candles, FEED.format(1, 1) + HOLDER, tmp_path / "state")


def daily_pasts(first_ns, volumes):
    return {
        symbol: GivenPast(
            [((first_ns + day * DAY) // MILLISECOND, 9, 9, 9, 9, size) for day, size in enumerate(sizes)]
        )
        for symbol, sizes in volumes.items()
    }


def test_history_gets_every_past_member_even_a_delisted_one_and_no_other(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    volumes = {"GONEUSDT": [9, 9, 1], "NEWUSDT": [1, 1, 1, 9, 9], "NEVERUSDT": [2, 2, 0.5, 2, 2]}
    options = {"clock": lambda: START_NS + 5 * DAY + HOUR, "history": daily_pasts(START_NS, volumes)}
    with serve_in_thread(GeneratedMarket(list(volumes)), **options) as exchange:
        exchange.faults.delist("GONEUSDT")
        Path("config.toml").write_text(FEED.format(1, 1))
        history(interval="1d", since="2025-01-01", rest_url=exchange.rest_url)
    assert capsys.readouterr().out.split() == ["history/GONEUSDT-1d.parquet", "history/NEWUSDT-1d.parquet"]


def test_the_daemon_follows_the_leaders_across_midnight_and_a_restart(tmp_path):
    midnight_ns, link = (time.time_ns() // DAY + 1) * DAY, tmp_path / "clock"

    def set_clock(time_ns):
        (fresh := link.with_suffix(".new")).symlink_to(str(time_ns - time.time_ns()))
        fresh.replace(link)

    def held():
        return {
            row["symbol"]
            for row in {row["symbol"]: row for row in rig.rows("fills")}.values()
            if row["position"] != "0"
        }

    set_clock(midnight_ns - 300 * SECOND)
    volumes = {"AUSDT": [9, 9], "BUSDT": [5, 1], "CUSDT": [1, 5], "DUSDT": [2, 2]}
    follow = partial(sabotage.follow_shifted_clock, link)
    with Rig(tmp_path) as rig:
        rig.serve(
            symbols=list(volumes),
            clock=sabotage.shifted_clock(link),
            history=daily_pasts(midnight_ns - 2 * DAY, volumes),
        )
        del rig.tables["feed"]["symbols"]
        rig.configure({"hold": HOLD}, feed={"universe": {"top": 2, "days": 1}}).start(sabotage=follow)
        rig.until(lambda: held() == {"AUSDT", "BUSDT"})
        set_clock(midnight_ns + 6 * SECOND)
        rig.until(lambda: held() == {"AUSDT", "CUSDT"})
        rig.kill()
        rig.start(trading=False, sabotage=follow).await_log("connected")
        rig.until(lambda: rig.metric("tickpaper_book_tradable") == 2)
        rig.finish()
        assert not [topic for topic in rig.counters.subscriptions if topic.endswith("DUSDT")]
        fills = [(row["symbol"], row["side"]) for row in rig.rows("fills")]
        rankings = [record["symbols"] for _, record in records(rig) if record.get("tickpaper") == "ranking"]
        assert rankings[:2] == [["AUSDT", "BUSDT"], ["AUSDT", "CUSDT"]]
        config = FEED.format(2, 1) + HOLDER + "[broker]\nlatency_ms = 20"
        replay(rig.state, config, tmp_path / "again")
        assert [(row["symbol"], row["side"]) for row in export(tmp_path / "again", "fills")] == fills
        replay(tape_files(rig)[-1], config, tmp_path / "last")
        assert list(members_by_day(tmp_path / "last").values()) == [{"AUSDT", "CUSDT"}]
