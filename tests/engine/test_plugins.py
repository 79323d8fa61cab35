"""What a plug-in can see and do inside the engine, and what becomes of its state."""

from decimal import Decimal as D

import numpy as np
import pytest

import tickpaper
from support import START_NS, SYMBOL, Bench, Puppet, instrument
from tickpaper import events
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.plugins.state import restore_state, save_state
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.settings import Execution


@pytest.mark.parametrize(
    "change",
    [
        "market.mid *= 1.01",
        "market.note = 1",
        "del market.mark",
        "market.ticker.funding_rate = 0.5",
        "market.bids[0, 0] = 1",
        "market.features[0] = 1",
        "market.invalidate()",
        "self.position.qty = 5",
        "self.instrument.tick_size = 5",
    ],
)
def test_a_plug_in_that_writes_to_what_it_sees_fails_and_changes_nothing(change):
    class Meddler(tickpaper.Strategy):
        def on_book(self, market):
            exec(change)

    bench = Bench(strategy=Meddler)
    bench.quote(100)
    market = bench.engine.feeds[SYMBOL].market
    assert bench.runner.standing == "failed"
    assert (market.valid, market.mid, market.bid, market.ticker.funding_rate) == (True, 100.05, 100, None)


def test_a_strategy_sees_its_position_equity_and_orders():
    bench = Bench()
    bench.quote(100)
    strategy = bench.runner.traders[SYMBOL].guard.plugin
    assert (strategy.position, strategy.equity, strategy.orders) == (
        tickpaper.Position(0, 0, 0, 0),
        10_000,
        (),
    )
    bench.signal(-1, stop_price=105)
    bench.settle()
    bench.quote(98)
    (fill,) = bench.table("fills")
    assert strategy.position == tickpaper.Position(-9.995, 100, fill.time_ns, pytest.approx(9.995 * 1.95))
    assert strategy.equity == pytest.approx(10_000 - float(fill.fee) + 9.995 * 1.95)
    assert strategy.orders == (tickpaper.WorkingOrder("buy", 105, 9.995, "stop"),)
    bench.signal(-0.5)
    bench.settle()
    assert strategy.position.opened_ns == fill.time_ns
    bench.signal(1)
    bench.settle()
    assert strategy.position.opened_ns == bench.table("fills")[-1].time_ns > fill.time_ns


def test_a_strategy_may_keep_its_own_attribute_called_position():
    class Older(tickpaper.Strategy):
        def setup(self):
            self.position = 0

        def on_book(self, market):
            self.position += 1
            return tickpaper.Signal(0, reason=str(self.position), stop_price=self.position)

    bench = Bench(strategy=Older)
    bench.quote(100)
    bench.quote(100)
    assert [row.reason for row in bench.table("signals")] == ["1", "2"]


def test_on_fill_is_called_only_once_the_whole_order_has_matched():
    class Looks(Puppet):
        def on_fill(self, fill):
            self.params["heard"].append((float(fill.position), self.position.qty, self.orders))

    bench = Bench(strategy=Looks)
    bench.book({100: 1000}, {100.1: 4, 100.2: 1000})
    bench.signal(1)
    bench.settle()
    assert bench.heard == [(4, 9.995, ()), (9.995, 9.995, ())]


@pytest.mark.parametrize("style", ["market", "post_only"])
def test_every_order_passes_the_pre_trade_check_and_has_an_owner(style, monkeypatch):
    checked, sent = [], []
    for kind, seen in ((PreTradeCheck, checked), (SymbolOrders, sent)):

        def spy(self, order, submit=kind.submit, seen=seen):
            seen.append(order)
            return submit(self, order)

        monkeypatch.setattr(kind, "submit", spy)
    bench = Bench(execution=Execution(style))
    bench.quote(100)
    bench.signal(1, stop_price=90, take_profit_price=110)
    bench.settle()
    bench.trade("Sell", 99, 100)
    bench.send(events.Command, "flatten")
    assert [(order.purpose, order.owner) for order in sent] == [
        ("signal", "target"),
        ("stop", "exits"),
        ("take_profit", "exits"),
        ("flatten", "target"),
    ]
    assert checked == sent


class Breaks(tickpaper.Gate):
    def on_book(self, market):
        if market.mid > 101:
            raise ValueError("too high")

    def verdict(self):
        return 1.0, ""


def test_a_failed_gate_stays_shut_through_commands_and_new_terms_until_a_reload():
    bench = Bench(gates={"gate": Breaks})
    bench.quote(102)
    for action in ("pause", "resume", "reset"):
        bench.send(events.Command, action)
    bench.send(events.Instruments, (instrument(tick_size="0.01"),))
    bench.restart()
    bench.quote(100)
    assert bench.engine.feeds[SYMBOL].gates["gate"].verdict() == (0, "it has failed")
    bench.send(events.Configure, bench.settings)
    assert bench.engine.feeds[SYMBOL].gates["gate"].verdict() == (1, "")


def test_a_gate_is_shown_a_new_tick_size():
    bench = Bench(gates={"gate": Breaks})
    bench.quote(100)
    bench.send(events.Instruments, (instrument(tick_size="0.01"),))
    assert bench.engine.feeds[SYMBOL].gates["gate"].plugin.instrument.tick_size == D("0.01")


class First(tickpaper.Strategy):
    class State(tickpaper.State):
        seconds: float = 0.0
        weights: tickpaper.Array | None = None
        unused: str = ""


class Third(tickpaper.Strategy):
    state_version = 3

    class State(tickpaper.State):
        since_ns: int = 0
        weights: tickpaper.Array | None = None
        added: int = 7

    @classmethod
    def upgrade_state(cls, saved, version):
        if version == 1:
            saved["since_ns"] = round(saved.pop("seconds") * 1e9)
        if version == 2:
            saved["weights"] = np.append(saved["weights"], 0.0)
        return saved


def test_a_state_gains_loses_and_converts_fields():
    old = First(None, instrument(), First.State(seconds=START_NS / 1e9, weights=np.ones(2), unused="gone"))
    state = restore_state(Third, save_state(old))
    assert (state.since_ns, state.weights.tolist(), state.added) == (START_NS, [1, 1, 0], 7)
    assert restore_state(Third, save_state(Third(None, instrument(), state))).weights.tolist() == [1, 1, 0]


def test_a_state_from_a_later_version_is_refused():
    with pytest.raises(ValueError, match="saved by version 3, and this is 1"):
        restore_state(First, save_state(Third(None, instrument())))
