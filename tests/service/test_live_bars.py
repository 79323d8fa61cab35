"""Bar strategies in the daemon. It shares a clock with the exchange, which the test sets forward."""

import json
import time
from functools import partial

import pytest

from service import sabotage
from service.rig import BTC, fetch, plugin
from service.tapes import records
from tickpaper.units import MINUTE, SECOND


class BarRig:
    def __init__(self, rig):
        self.rig, self._link = rig, rig.folder / "clock"
        self._set(time.time_ns() // MINUTE * MINUTE + SECOND)
        self.now_ns = sabotage.shifted_clock(self._link)
        rig.serve(symbols=[BTC], clock=self.now_ns).configure({"echo": plugin("Echo")})

    def start(self):
        before = self.backfills()
        self.rig.start(trading=False, sabotage=partial(sabotage.follow_shifted_clock, self._link))
        self.rig.until(lambda: self.backfills() > before and self.rig.metric("tickpaper_book_tradable"))

    def backfills(self):
        return sum(record.get("tickpaper") == "bar_history" for _, record in records(self.rig))

    def close_a_bar(self, skipping=0):
        """Returns when that bar opened."""
        open_ns = (self.now_ns() // MINUTE + skipping) * MINUTE
        self._set(open_ns + MINUTE - SECOND // 2)
        time.sleep(0.6)
        return open_ns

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


def test_bars_missed_in_downtime_are_backfilled_and_not_traded(bars):
    bars.await_bar(first_ns := bars.close_a_bar())
    bars.rig.kill()
    bars.close_a_bar(skipping=2)
    bars.start()
    bars.await_bar(last_ns := bars.close_a_bar())
    bars.finish()
    assert list(bars.windows()) == [first_ns, last_ns]
