"""When replaying the tape disagrees with the journal, the journal's money, orders and exits all stand."""

import json
from decimal import Decimal as D

import pytest

from stored.test_changes import run_sql
from support import START_NS, SYMBOL, Bench
from tickpaper import events
from tickpaper.storage.schema.tape import StoredRestatement, encode_record
from tickpaper.storage.tape import decode_record
from tickpaper.units import SECOND


@pytest.fixture(params=["latest checkpoint", "earlier checkpoint", "no checkpoint"])
def restated(request, sample, start):
    """The sample with exits, restarted after its journal came to differ by a cent in every account."""
    folder = sample("v1-exits")
    for path in sorted(folder.glob("checkpoints/*"))[{"l": 3, "e": 2, "n": 0}[request.param[0]] :]:
        path.unlink()
    for name, text in run_sql(folder, "SELECT strategy, state FROM accounts"):
        account = json.loads(text)
        account["balance"] = str(D(account["balance"]) + D("0.01"))
        run_sql(folder, "UPDATE accounts SET state = ? WHERE strategy = ?", json.dumps(account), name)
    recovered, bench = start(folder), Bench()
    bench.engine, bench.now_ns = recovered.engine, START_NS + 60 * SECOND
    bench.send(events.Started)
    taped = encode_record(StoredRestatement(bench.now_ns, recovered.restated))
    bench.engine.handle(decode_record(bench.now_ns, taped))
    bench.quote(98)
    return bench


def closings(bench):
    return [(fill.strategy, fill.purpose, fill.position) for fill in bench.table("fills")]


def trade_at(bench, price):
    bench.quote(price)
    bench.trade("Sell", price, 1)
    bench.settle()


def test_the_money_and_the_halt_are_the_journals_and_no_order_is_sent_again(restated):
    runners = restated.engine.runners
    assert runners["bracket"].account.state.balance == D("9999.459725275")
    assert runners["halted"].standing == "halted"
    assert runners["bracket"].traders[SYMBOL].position().opened_ns == START_NS + 550_000_000
    trade_at(restated, 97)
    assert restated.table("orders") == restated.table("order_updates") == []


def test_a_stop_still_fires(restated):
    trade_at(restated, 94.9)
    assert closings(restated) == [("bracket", "stop", 0)]


def test_a_trailing_stop_keeps_the_level_that_it_had_reached(restated):
    trade_at(restated, 104.4)
    assert closings(restated) == []
    trade_at(restated, 104.5)
    assert closings(restated) == [("trailing", "trailing_stop", 0)]


def test_the_signal_still_expires(restated):
    restated.now_ns = START_NS + 3599 * SECOND
    trade_at(restated, 98)
    assert closings(restated) == []
    restated.wait(2000)
    trade_at(restated, 98)
    assert closings(restated) == [("bracket", "expiry", 0)]


def test_an_order_that_only_the_journal_has_is_put_back(sample, start):
    folder = sample("v1-exits")
    sent = (
        START_NS,
        "gated",
        "gated-1",
        SYMBOL,
        "buy",
        "limit",
        "2",
        "90",
        None,
        "PostOnly",
        0,
        "signal",
        98,
        1,
    )
    run_sql(folder, f"INSERT INTO orders VALUES ({','.join('?' * len(sent))})", *sent)
    update = (START_NS, "gated", "gated-1", "open", "2", "90", None, "0", "")
    run_sql(folder, f"INSERT INTO order_updates VALUES ({','.join('?' * len(update))})", *update)
    ((name, account),) = start(folder).restated.items()
    (order,) = account.symbols[SYMBOL].orders
    assert (name, order.id, order.status, order.price, order.qty) == ("gated", "gated-1", "open", 90, 2)
