"""Bar strategies in the daemon. It shares a clock with the exchange, which the test sets forward."""

import json
import time
from functools import partial

import pandas as pd
import pytest

from service import sabotage
from service.rig import BTC, fetch, plugin
from service.tapes import records
from tickpaper.units import MINUTE, SECOND, iso_time


class BarRig:
    def __init__(self, rig, strategy="Echo"):
        self.rig, self._link = rig, rig.folder / "clock"
        self._set(time.time_ns() // (5 * MINUTE) * 5 * MINUTE + 2 * MINUTE + SECOND)
        self.now_ns = sabotage.shifted_clock(self._link)
        rig.serve(symbols=[BTC], clock=self.now_ns).configure({"echo": plugin(strategy)})

    def start(self):
        before = self.backfills()
        self.rig.start(trading=False, sabotage=partial(sabotage.follow_shifted_clock, self._link))
        self.rig.until(lambda: self.backfills() > before and self.rig.metric("tickpaper_book_tradable"))

    def backfills(self):
        return sum(record.get("tickpaper") == "bars" for _, record in records(self.rig))

    def close_a_bar(self, skipping=0):
        """Returns when that bar opened."""
        open_ns = (self.now_ns() // MINUTE + skipping) * MINUTE
        self._set(open_ns + MINUTE - SECOND // 2)
        time.sleep(0.6)
        return open_ns

    def wait(self, seconds):
        self._set(self.now_ns() + seconds * SECOND)

    def windows(self):
        """What the strategy has been shown, by the opening time of the last bar."""
        seen = [json.loads(row["reason"]) for row in self.rig.rows("signals")]
        assert len({window[-1][0] for window in seen}) == len(seen)
        return {window[-1][0]: window for window in seen}

    def await_bar(self, open_ns):
        self.rig.until(lambda: open_ns in self.windows())

    def finish(self):
        """Every window must be five bars in a row, exactly as REST has them."""
        self.rig.finish()
        reply = fetch(f"{self.rig.exchange.rest_url}/v5/market/kline?category=linear&symbol={BTC}&interval=1")
        rows = json.loads(reply[1])["result"]["list"]
        bars = {int(row[0]) * 10**6: [int(row[0]) * 10**6, *map(float, row[1:6])] for row in rows}
        for open_ns, window in self.windows().items():
            assert window == [bars[open_ns - back * MINUTE] for back in (4, 3, 2, 1, 0)]

    def _set(self, time_ns):
        (fresh := self._link.with_suffix(".new")).symlink_to(str(time_ns - time.time_ns()))
        fresh.replace(self._link)


@pytest.fixture
def bars(bare_rig):
    made = BarRig(bare_rig)
    made.start()
    return made


def test_history_warms_a_strategy_up_and_only_live_bars_trade(bars):
    assert not bars.windows()
    first_ns = bars.close_a_bar()
    bars.rig.await_log("fill")
    bars.finish()
    assert list(bars.windows()) == [first_ns]


def test_a_repeated_close_is_heard_once(bars):
    bars.rig.faults.repeat_kline_close(BTC)
    for _ in range(2):
        bars.await_bar(bars.close_a_bar())
    bars.finish()
    assert len(bars.windows()) == 2


def test_a_lost_close_is_filled_in_from_rest(bars):
    bars.rig.faults.skip_kline_close(BTC)
    bars.close_a_bar()
    bars.await_bar(bars.close_a_bar())
    bars.finish()


def test_a_close_that_is_confirmed_late_still_trades(bars):
    bars.rig.faults.delay_kline_closes(45)
    open_ns = bars.close_a_bar()
    bars.wait(30)
    time.sleep(1.2)  # in which a backfill would take the bar
    bars.wait(15)
    bars.await_bar(open_ns)
    bars.finish()


def test_a_bar_is_the_same_live_in_a_replay_of_the_tape_and_in_history(bare_rig):
    bars, rig = BarRig(bare_rig, "EchoAll"), bare_rig
    bars.start()
    bars.close_a_bar()
    whole_ns = bars.close_a_bar()  # the first that the daemon hears from its start
    rig.until(lambda: any(str(whole_ns) in row["reason"] for row in rig.rows("signals")))
    sampled_ns = bars.close_a_bar()  # at a multiple of five minutes, and the sample is 15 s away
    time.sleep(1.2)
    assert not any(str(sampled_ns) in row["reason"] for row in rig.rows("signals"))
    options = ("--interval", "1m", "--since", iso_time(sampled_ns - 5 * MINUTE), "-o", rig.folder)
    rig.tell("history", *options)  # too early for that bar
    bars.wait(20)
    rig.until(lambda: any(str(sampled_ns) in row["reason"] for row in rig.rows("signals")))
    rig.finish()
    rig.tell("history", *options)
    rig.tell("replay", rig.state, "--state-dir", rig.folder / "replayed")

    def shown(state):
        return [json.loads(row["reason"]) for row in rig.export("signals", state) if row["reason"][0] == "{"]

    live = shown(rig.state)
    assert live == shown(rig.folder / "replayed") and live[-1]["open_ns"] == sampled_ns
    assert live[-1]["long_short_ratio"] != live[-2]["long_short_ratio"]
    stored = pd.read_parquet(rig.folder / f"{BTC}-1m.parquet").set_index("time")
    for bar in live:
        row = stored.loc[pd.Timestamp(bar["open_ns"], tz="UTC")].to_dict()
        assert row.items() <= bar.items()
    # Bybit keeps no history of these, so they are held against the frames on the tape.
    frames = [frame for _, frame in records(rig) if frame.get("topic", "").startswith("publicTrade")]
    trades = [
        trade for frame in frames for trade in frame["data"] if 0 <= trade["T"] * 10**6 - sampled_ns < MINUTE
    ]
    assert live[-1]["taker_buy_volume"] == pytest.approx(
        sum(float(t["v"]) for t in trades if t["S"] == "Buy")
    )
    assert live[-1]["volume"] == pytest.approx(sum(float(trade["v"]) for trade in trades))


def test_bars_missed_in_downtime_are_backfilled_and_not_traded(bars):
    bars.await_bar(first_ns := bars.close_a_bar())
    bars.rig.kill()
    bars.close_a_bar(skipping=2)
    bars.start()
    bars.await_bar(last_ns := bars.close_a_bar())
    bars.finish()
    assert list(bars.windows()) == [first_ns, last_ns]
