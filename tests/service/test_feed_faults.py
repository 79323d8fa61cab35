"""Each fault of the stream and of REST, and what the daemon makes of it."""

import gzip
import json
import signal
import time
from decimal import Decimal
from functools import partial

import pytest

from service import sabotage
from service.rig import BTC, COIN, ETH, HOLD, fetch, free_port, plugin
from service.tapes import records
from tickpaper.simulator import GeneratedMarket, RecordedMarket

BTC_BOOK, ETH_BOOK = f"orderbook.50.{BTC}", f"orderbook.50.{ETH}"


def snapshot_after(rig, topic, time_ns):
    snapshots = ((stamp, frame) for stamp, frame in records(rig) if frame.get("type") == "snapshot")
    return next(stamp for stamp, frame in snapshots if stamp > time_ns and frame["topic"] == topic)


def fills_between(rig, symbol, after_ns, before_ns):
    return [fill for fill in rig.rows("fills", symbol=symbol) if after_ns < fill["time_ns"] < before_ns]


def test_a_quiet_symbol_goes_stale_and_is_resubscribed_while_others_trade(rig):
    rig.configure(feed={"stale_after_s": 0.5}).start()
    rig.await_trading()
    rig.faults.reject_subscriptions(ETH_BOOK, 1000)
    rig.faults.silence_symbol(ETH)
    rig.until(lambda: rig.metric("tickpaper_book_tradable", symbol=ETH) == 0)
    stale_ns = time.time_ns()
    rig.await_log("resubscribing", symbol=ETH, reason="silent")
    rig.await_trading(BTC)
    rig.faults.reject_subscriptions(ETH_BOOK, 0)
    rig.await_trading(ETH)
    rig.finish()
    assert not fills_between(rig, ETH, stale_ns, snapshot_after(rig, ETH_BOOK, stale_ns))
    assert rig.counters.connection_attempts == 1


def test_a_book_that_does_not_change_stays_tradable_with_no_gap_and_no_new_subscription(rig):
    rig.configure(feed={"stale_after_s": 2}).start().await_trading()
    rig.faults.quieten(ETH)
    rig.until(lambda: sum(record.get("tickpaper") == "book_unchanged" for _, record in records(rig)) >= 3)
    rig.await_trading(ETH)
    rig.faults.resume(ETH)
    rig.await_trading(ETH)
    rig.finish()
    assert rig.counters.subscriptions[ETH_BOOK] == 1 and not rig.log("book_silent")


def test_a_stock_is_held_through_a_pause_and_a_split_and_settled_at_its_announced_delisting(bare_rig):
    stock = "TSLAUSDT"
    rig = bare_rig.serve(GeneratedMarket([stock], kinds={stock: "stock"}), [stock])
    rig.configure({"hold": HOLD}, feed={"instruments_every_s": 1, "stale_after_s": 0.5}).start()
    rig.faults.pause(stock)
    rig.await_log("trading_paused")
    rig.await_log("resubscribing")
    rig.faults.resume(stock, split=4)
    rig.await_log("split")
    rig.faults.announce_delisting(stock, due_ms := time.time_ns() // 10**6 + 2500)
    rig.await_log("delisted")
    rig.finish()
    bought, *_, settled = rig.rows("fills")
    assert Decimal(settled["qty"]) == 4 * Decimal(rig.rows("fills", purpose="signal")[-1]["position"])
    assert (settled["purpose"], settled["time_ns"]) == ("delisting", due_ms * 10**6)
    assert float(settled["price"]) == pytest.approx(float(bought["price"]) / 4, rel=0.01)
    assert abs(float(rig.export("accounts")[0]["net_pnl"])) < 10
    [reported] = json.loads(rig.run("report", rig.state, "--json").stdout)["strategies"].values()
    assert max(map(abs, reported["breakdown"].values())) < 10


def test_after_a_drop_every_topic_is_resubscribed_and_nothing_trades_before_a_snapshot(rig):
    rig.start()
    rig.faults.refuse_connections(1)
    rig.faults.drop_connections()
    dropped_ns = rig.await_log("disconnected")["time_ns"]
    rig.await_trading()
    assert rig.metric("tickpaper_feed_disconnects_total") == 1
    rig.finish()
    assert list(rig.counters.subscriptions.values()) == [2] * 6
    for symbol, topic in ((BTC, BTC_BOOK), (ETH, ETH_BOOK)):
        assert not fills_between(rig, symbol, dropped_ns, snapshot_after(rig, topic, dropped_ns))


def test_a_hundred_refused_connections_are_outlasted(rig):
    rig.faults.refuse_connections(100)
    rig.start(sabotage=sabotage.hurry_backoff)
    assert rig.counters.connection_attempts == 101
    assert len(rig.log("cannot_reach_stream")) == 100


def test_after_a_ping_timeout_reconnecting_backs_off_and_idles(rig):
    rig.configure(feed={"timeout_s": 1}).start()
    rig.faults.refuse_connections(1000)
    rig.faults.go_half_open()
    assert "no pong" in rig.await_log("disconnected")["detail"]
    cpu_s, began = rig.metric("process_cpu_seconds_total"), time.monotonic()
    rig.until(lambda: len(rig.log("cannot_reach_stream")) >= 2 and time.monotonic() > began + 1.5)
    assert rig.metric("process_cpu_seconds_total") - cpu_s < 0.15 * (time.monotonic() - began)
    waits = [entry["retry_in_s"] for entry in rig.log("cannot_reach_stream")]
    assert waits == sorted(waits) and waits[1] >= 0.5
    assert rig.counters.connection_attempts <= len(waits) + 2
    assert (fetch(f"{rig.url}healthz")[0], fetch(f"{rig.url}readyz")[0]) == (200, 503)


def test_a_half_open_socket_is_replaced(rig):
    rig.configure(feed={"timeout_s": 1}).start()
    rig.faults.go_half_open()
    rig.await_log("disconnected")
    rig.await_trading()
    rig.finish()


def test_a_dead_feed_task_ends_the_process_with_a_failure(rig):
    rig.launch(sabotage=sabotage.break_feed_task)
    ended = rig.daemon.wait()
    assert ended.status == 1
    assert "the heartbeat broke" in ended.stderr.splitlines()[-1]
    rig.start().finish()


def test_depth_500_is_refused_with_the_valid_depths(rig):
    message = rig.configure(feed={"depth": 500}).tell("run", status=2).stderr
    assert all(word in message for word in ("feed.depth", "50", "200", "1000"))
    assert rig.counters.connection_attempts == 0


def test_a_rejected_subscription_is_a_loud_error_that_names_the_topic(rig):
    rig.faults.reject_subscriptions(ETH_BOOK, 1000)
    rig.start()
    rig.await_log("subscription_rejected", topic=ETH_BOOK, level="error")
    rig.await_trading(BTC)
    assert not rig.log("fill", symbol=ETH)
    rig.faults.reject_subscriptions(ETH_BOOK, 0)
    rig.await_trading(ETH)


@pytest.mark.parametrize(("fault", "cause"), [("skip_delta", "skipped"), ("cross_book", "crossed")])
def test_a_lost_delta_or_a_crossed_book_is_counted_and_resynchronised(rig, fault, cause):
    rig.start().await_trading()
    getattr(rig.faults, fault)(BTC)
    notice = rig.await_log("book_resync", symbol=BTC)
    assert cause in notice["detail"]
    rig.await_trading()
    rig.until(lambda: rig.metric("tickpaper_book_resyncs_total", symbol=BTC) == 1)
    rig.finish()
    lost_ns = notice["time_ns"]
    assert not fills_between(rig, BTC, lost_ns, snapshot_after(rig, BTC_BOOK, lost_ns))
    assert (rig.counters.subscriptions[BTC_BOOK], rig.counters.subscriptions[ETH_BOOK]) == (2, 1)


def test_duplicates_and_unasked_snapshots_need_no_resync(rig):
    def repeated(prefix):
        frames = [json.dumps(frame) for _, frame in records(rig) if frame.get("topic", "").startswith(prefix)]
        return len(frames) - len(set(frames))

    rig.start().await_trading()
    rig.faults.duplicate_book_frame(BTC)
    rig.faults.duplicate_trade_frame(BTC)
    rig.until(lambda: repeated("orderbook") and repeated("publicTrade"))
    rig.faults.send_snapshot(BTC)
    rig.faults.send_snapshot(ETH, restart=True)
    rig.await_trading()
    rig.finish()
    assert not rig.log("book_resync")
    assert set(rig.counters.subscriptions.values()) == {1}


def test_malformed_frames_are_counted_taped_and_passed_over(rig):
    frames = [
        '{"topic":"orderbook.50.BTCUSDT","type":"delta","ts":17',
        "",
        "[]",
        "two\nlines",
        "[" * 100_000,
        '{"topic":"orderbook.50.BTCUSDT","type":"delta","ts":1,"data":{"b":[["nan","1"]],"a":[],"u":5}}',
        '{"tickpaper":"command","time_ns":1,"action":"flatten"}',
    ]
    rig.start()
    for frame in frames:
        rig.faults.send_malformed_frame(frame)
    rig.await_log("bad_frames")
    rig.until(lambda: rig.metric("tickpaper_feed_bad_frames_total") == len(frames))
    rig.await_trading()
    rig.finish()
    assert sum(record.get("tickpaper") == "bad_frame" for _, record in records(rig)) == len(frames)
    assert not rig.log("disconnected") and not rig.log("command")


def test_an_oversized_frame_costs_one_reconnection(rig):
    rig.start().faults.send_oversized_frame(5 * 2**20)
    assert "too big" in rig.await_log("disconnected")["detail"]
    rig.await_trading()
    rig.finish()


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_stepping_wall_clock_never_turns_time_back(rig, step_s):
    rig.start(sabotage=partial(sabotage.step_wall_clock, step_s))
    rig.daemon.signal(signal.SIGUSR1)
    assert rig.await_log("wall_clock_stepped")["seconds"] == pytest.approx(step_s, abs=1)
    rig.await_log("fill", time.time_ns() + max(step_s, 0) * 10**9)
    rig.stop()
    rig.start().finish()  # with the true clock again
    stamps = [stamp for stamp, _ in records(rig)]
    assert stamps == sorted(stamps)


def test_a_delisted_symbol_is_settled_and_dropped_while_others_trade(rig):
    rig.configure({"coin": COIN, "hold": HOLD}, feed={"instruments_every_s": 1}).start()
    rig.await_log("fill", strategy="hold", symbol=ETH)
    rig.faults.delist(ETH)
    rig.await_log("delisted", symbol=ETH, level="error")
    rig.await_trading(BTC)
    rig.stop()
    last = rig.rows("fills", strategy="hold", symbol=ETH)[-1]
    assert (last["purpose"], last["position"]) == ("delisting", "0")
    rig.start().await_trading(BTC)  # the config still names it
    rig.finish()


def test_orders_follow_a_change_of_tick_size(rig):
    maker = {**COIN, "execution": {"style": "post_only"}}
    rig.configure({"maker": maker}, feed={"instruments_every_s": 1}).start(trading=False)
    rig.await_log("signal", symbol=BTC)
    rig.faults.change_tick_size(BTC, "7")
    changed_ns = rig.await_log("instrument_changed", symbol=BTC)["time_ns"]
    orders = rig.until(lambda: [row for row in rig.rows("orders", symbol=BTC) if row["time_ns"] > changed_ns])
    assert all(Decimal(order["price"]) % 7 == 0 for order in orders)
    rig.finish()


def test_rest_errors_are_retried(rig):
    rig.faults.fail_rest(2)
    rig.start()
    assert [entry["reason"] for entry in rig.log("cannot_fetch_instruments")] == ["HTTP 500"] * 2
    rig.until(lambda: rig.metric("tickpaper_rest_errors_total") == 2)


@pytest.mark.parametrize(
    ("fault", "wait_s"), [({"status": 429}, 5), ({"ret_code": 10006}, 5), ({"status": 403}, 600)]
)
def test_rest_is_left_alone_after_a_rate_limit_or_a_403_and_trading_goes_on(rig, fault, wait_s):
    rig.configure(feed={"instruments_every_s": 1}).start()
    rig.faults.fail_rest(1000, **fault)
    assert rig.await_log("cannot_fetch_instruments")["retry_in_s"] >= wait_s
    calls = rig.counters.rest_calls.total()
    rig.await_trading()
    assert rig.counters.rest_calls.total() == calls


def test_a_403_from_the_stream_is_explained_and_waited_out(rig):
    rig.faults.refuse_connections(status=403)
    entry = rig.start(trading=False).await_log("cannot_reach_stream")
    assert "blocks this country" in entry["reason"] and entry["retry_in_s"] == 600
    rig.stop()
    assert rig.counters.connection_attempts == 1


def test_without_a_network_it_says_so_and_keeps_trying(bare_rig):
    port = free_port()
    urls = {"ws_url": f"ws://127.0.0.1:{port}/v5/public/linear", "rest_url": f"http://127.0.0.1:{port}"}
    rig = bare_rig.configure(feed=urls).start(trading=False)
    rig.until(lambda: len(rig.log("cannot_fetch_instruments")) >= 2)
    assert "check the network" in rig.log("cannot_fetch_instruments")[0]["reason"]
    assert (fetch(f"{rig.url}healthz")[0], fetch(f"{rig.url}readyz")[0]) == (200, 503)
    assert "Tradable books: 0 of 2" in rig.tell("status").stdout
    rig.configure({"hold": HOLD}).tell("reload")  # an edit that adds no symbol needs no network
    rig.serve(port=port).await_log("fill", strategy="hold")


def test_an_unlisted_symbol_is_refused_and_no_other_coin_is_suggested(rig):
    message = rig.configure(feed={"symbols": ["BTCCUSDT"]}).tell("run", status=2).stderr.splitlines()[-1]
    assert "feed.symbols" in message and "BTCCUSDT" in message and "BTCUSDT" not in message
    rig.configure(feed={"symbols": [BTC]}).start().finish()


def test_many_symbols_are_spread_over_connections(bare_rig):
    symbols = [f"C{number}USDT" for number in range(101)]
    rig = bare_rig.serve(GeneratedMarket(symbols), symbols, speed=0.01).configure(
        {}, feed={"stale_after_s": 600}
    )
    rig.start(trading=False).until(lambda: rig.metric("tickpaper_book_tradable") == len(symbols))
    assert rig.counters.open_connections == rig.metric("tickpaper_feed_connections") == 2
    assert not rig.counters.rejected_subscriptions


def test_a_backlog_brakes_until_it_is_worked_off(rig):
    stall = rig.folder / "stall"
    rig.configure({"coin": COIN, "slow": plugin("Stalls")}).start(environment={"STALL_FILE": str(stall)})
    stall.touch()
    time.sleep(2)
    stall.unlink()
    rig.await_log("backlog", level="error")
    rig.await_log("backlog_cleared")
    rig.await_trading()
    rig.finish()


def test_a_full_bus_disconnects_and_records_the_gap(rig):
    rig.start(trading=False, sabotage=sabotage.shrink_bus)
    assert "bus is full" in rig.await_log("disconnected")["detail"]
    rig.finish()


def test_bybits_own_frames_are_traded_and_taped_verbatim(bare_rig, shared_data):
    with gzip.open(shared_data / "tapes" / "bybit-btc-eth-2026-08-09.tape.gz") as lines:
        tape = [(int(line[:19]), line[20:].rstrip()) for line in lines]
    instruments = json.loads((shared_data / "tapes" / "instruments-bybit.json").read_bytes())
    rig = bare_rig.serve(RecordedMarket(tape, instruments), speed=25).configure(feed={"depth": 200}).start()
    topics = ("orderbook.200.", "publicTrade.", "tickers.")
    sent = [
        frame for frame in (json.loads(raw) for _, raw in tape) if frame.get("topic", "").startswith(topics)
    ]
    rig.until(lambda: records(rig) and sent[-1] in [frame for _, frame in records(rig)[-50:]])
    rig.finish()
    assert [frame for _, frame in records(rig) if "topic" in frame] == sent
    assert {fill["symbol"] for fill in rig.export("fills")} == {BTC, ETH}
    assert not rig.log("book_resync") and not rig.log("bad_frames")
