"""`doctor` against the simulator: sound, and with each of its faults."""

import json
import threading
import time
from contextlib import contextmanager

import pytest

from service.rig import until
from support import tickpaper
from tickpaper.config.load import load_config
from tickpaper.doctor import listening
from tickpaper.doctor.examine import examine
from tickpaper.simulator import Faults, GeneratedMarket, serve_in_thread
from tickpaper.units import MINUTE, SECOND

BTC, ETH = "BTCUSDT", "ETHUSDT"


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr("tickpaper.bybit.rest.PAUSE_S", 0)
    monkeypatch.setattr(listening, "BETWEEN_ROUNDS_S", 0.05)
    monkeypatch.setattr("tickpaper.simulator.generated.ARCHIVE_SECONDS", 1)


@contextmanager
def exchange_with_config(folder, latency_ms=2000, symbols=(BTC, ETH), **options):
    with serve_in_thread(GeneratedMarket(symbols, seed=1), **options) as exchange:
        feed = f'ws_url = "{exchange.ws_url}"\nrest_url = "{exchange.rest_url}"\nsymbols = {list(symbols)}'
        strategy = f'kind = "hold"\nbroker.latency_ms = {latency_ms}'
        (folder / "config.toml").write_text(f"[feed]\n{feed}\ntimeout_s = 2\n[strategies.hold]\n{strategy}")
        yield exchange


def run_doctor(folder, exchange, meanwhile=lambda: None, seconds=0.5):
    """`meanwhile` runs once it has subscribed. Returns the checks by name."""

    def inject():
        until(
            lambda: done or any(topic.startswith("allLiq") for topic in list(exchange.counters.subscriptions))
        )
        meanwhile()

    done = False
    (thread := threading.Thread(target=inject)).start()
    try:
        findings, _ = examine(
            load_config(folder / "config.toml"), seconds, exchange.rest_url, exchange.rest_url
        )
    finally:
        done = True
        thread.join()
    assert findings.ok == all(check.ok for check in findings.checks)
    return {check.name: check for check in findings.checks}


def assert_names(check, *words, ok=False):
    assert check.ok == ok and all(word in check.detail for word in words), check


def test_the_command_passes_saves_a_tape_and_then_fails_on_a_fault(tmp_path):
    with exchange_with_config(tmp_path) as exchange:
        found = json.loads(
            tickpaper("doctor", "--seconds", 1, "--json", "--save", "f.tape", cwd=tmp_path).stdout
        )
        tickpaper("replay", "f.tape", "--state-dir", "replayed", cwd=tmp_path)
        exchange.faults.refuse_connections(status=403)
        failed = tickpaper("doctor", "--seconds", 1, cwd=tmp_path, check=False)
    assert found["ok"] and all(check["ok"] and check["detail"] for check in found["checks"])
    assert len({check["name"] for check in found["checks"]}) == 19
    assert found["suggested_latency_ms"] >= found["feed_delay_ms"] > 0
    assert (
        failed.returncode == 1 and "FAILED stream" in failed.stdout and "blocks this country" in failed.stdout
    )


# Faults that disturb different checks share a run. Each: its method, arguments, check and words.
FROM_THE_START = [
    [
        ("refuse_connections", (), "stream", ["refused", "503"]),
        ("fail_rest", (), "rest", ["HTTP 500"]),
        ("cut_downloads", (), "archives", [BTC, "cut off"]),
        ("announce_delisting", (ETH, 4102444800000), "symbols", [ETH, "2100-01-01"]),
    ],
    [
        ("reject_subscriptions", (f"tickers.{ETH}",), "acks", [f"tickers.{ETH}", "rejected"]),
        ("skip_delta", (BTC,), "update_ids", [BTC, "gap"]),
        ("cross_book", (ETH,), "update_ids", [ETH, "crossed"]),
        ("duplicate_trade_frame", (BTC,), "trades", [BTC, "duplicate"]),
    ],
    [
        ("duplicate_book_frame", (BTC,), "update_ids", [BTC, "duplicate"]),
        ("pause", (ETH,), "symbols", [ETH, "paused"]),
    ],
]
WHILE_LISTENING = [
    [("drop_connections", (), "stream", ["dropped"]), ("delist", (ETH,), "symbols", [ETH, "delisted"])],
    [("go_half_open", (), "stream", ["half-open"])],
    [("send_oversized_frame", (5 * 2**20,), "stream", ["too big"])],
    [
        ("silence_symbol", (ETH,), "book", [ETH, "silent"]),
        ("send_malformed_frame", (), "frames", ["malformed"]),
        ("change_tick_size", (BTC, "0.5"), "symbols", [BTC, "tick size"]),
    ],
]
TESTED_BELOW = {"send_snapshot", "quieten", "resume", "alter_replies", "delist_those_due"}
TESTED_BELOW |= {"skip_kline_close", "repeat_kline_close", "delay_kline_closes"}


def test_no_fault_of_the_simulator_is_left_out():
    listed = {fault[0] for run in FROM_THE_START + WHILE_LISTENING for fault in run}
    assert listed | TESTED_BELOW == {name for name in vars(Faults) if not name.startswith("_")}


@pytest.mark.parametrize("faults", FROM_THE_START + WHILE_LISTENING, ids=lambda faults: faults[0][0])
def test_each_fault_is_named(tmp_path, faults):
    def inject():
        for method, arguments, _, _ in faults:
            getattr(exchange.faults, method)(*arguments)

    with exchange_with_config(tmp_path) as exchange:
        if faults in FROM_THE_START:
            inject()
            checks = run_doctor(tmp_path, exchange)
        else:
            checks = run_doctor(tmp_path, exchange, inject)
    for _, _, name, words in faults:
        assert_names(checks[name], *words)


def test_what_bybit_may_do_is_no_failure(tmp_path):
    def meanwhile():
        exchange.faults.send_snapshot(BTC, restart=True)
        exchange.faults.quieten(ETH)

    with exchange_with_config(tmp_path) as exchange:
        checks = run_doctor(tmp_path, exchange, meanwhile)
    assert [check for check in checks.values() if not check.ok] == []
    assert_names(checks["update_ids"], BTC, "snapshot", ok=True)


@pytest.mark.parametrize(
    ("fault", "argument", "ok", "word"),
    [
        ("skip_kline_close", BTC, False, "lost"),
        ("repeat_kline_close", BTC, True, "repeated"),
        ("delay_kline_closes", 50, True, "late"),
    ],
)
def test_faults_of_a_bars_close_are_named(tmp_path, monkeypatch, fault, argument, ok, word):
    true_ns = time.time_ns
    shift_ns = [-true_ns() % MINUTE + SECOND]
    monkeypatch.setattr(time, "time_ns", lambda: true_ns() + shift_ns[0])

    def pass_the_close():
        shift_ns[0] += -time.time_ns() % MINUTE + 5 * SECOND

    with exchange_with_config(tmp_path, symbols=[BTC], clock=time.time_ns) as exchange:
        getattr(exchange.faults, fault)(argument)
        checks = run_doctor(tmp_path, exchange, pass_the_close)
    assert_names(checks["klines"], BTC, word, ok=ok)


def test_replies_that_have_changed_a_wrong_clock_and_too_short_a_latency_are_named(tmp_path):
    def each_row(change):
        return lambda result: [change(row) for row in result["list"]]

    changes = {
        "instruments-info": each_row(lambda row: row.update(symbolType="bond")),
        "risk-limit": each_row(lambda row: row.pop("maintenanceMargin")),
        "kline": each_row(lambda row: row.__setitem__(1, row[2])),
        "mark-price-kline": lambda result: result.update(list=[]),
        "open-interest": each_row(lambda row: row.pop("openInterest")),
        "account-ratio": each_row(lambda row: row.update(timestamp=str(int(row["timestamp"]) + 1))),
        "orderbook": lambda result: result.update(b=[[price, "0.123456"] for price, _ in result["b"]]),
    }
    with exchange_with_config(tmp_path, 0, [BTC], clock=lambda: time.time_ns() - 3 * SECOND) as exchange:
        for endpoint, change in changes.items():
            exchange.faults.alter_replies(endpoint, change)
        checks = run_doctor(tmp_path, exchange)
    assert_names(checks["instruments"], BTC, "'bond'")
    for name in ("risk_tiers", "candles", "funding", "open_interest", "long_short_ratio", "book"):
        assert_names(checks[name], BTC)
    assert_names(checks["clock"], "ahead of", "NTP")
    assert_names(checks["latency"], "Set broker.latency_ms")
    assert int(checks["latency"].detail.split()[3]) < 1500  # the clock's 3 s are not the feed's


def test_numbers_in_other_units_are_named(tmp_path):
    def meanwhile():
        data = {"fundingRate": "0.5", "markPrice": "0.01", "nextFundingTime": str(int(time.time()))}
        frame = {"topic": f"tickers.{BTC}", "ts": int(time.time() * 1000), "data": data}
        exchange.faults.silence_symbol(BTC)
        exchange.faults.send_malformed_frame(json.dumps(frame))

    with exchange_with_config(tmp_path, symbols=[BTC]) as exchange:
        exchange.faults.alter_replies(
            "funding/history", lambda result: result["list"][0].update(fundingRate="0.5")
        )
        checks = run_doctor(tmp_path, exchange, meanwhile)
    assert_names(checks["funding"], BTC, "50.00%", "cap of 0.50%")
    assert_names(checks["tickers"], "50.00%", "mark price is 0.01", "next funding is at 1970")


def test_after_a_403_rest_is_left_alone(tmp_path):
    with exchange_with_config(tmp_path) as exchange:
        exchange.faults.fail_rest(100, status=403)
        checks = run_doctor(tmp_path, exchange)
        assert exchange.counters.rest_calls.total() == 1
    assert_names(checks["rest"], "blocks this country")
    assert checks["stream"].ok
