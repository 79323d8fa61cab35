"""Reloads, the control socket, failing strategies, and what systemd hears."""

import json
import signal
import socket
import stat
import time
import uuid
from decimal import Decimal

import pytest

from service.rig import BTC, COIN, ETH, HOLD, plugin


def await_flat(rig, name):
    rig.until(lambda: not rig.account(name)["positions"])


def epochs(rig, name):
    return [row["cause"] for row in rig.rows("epochs", strategy=name)]


@pytest.mark.parametrize("by_signal", [False, True], ids=["reload", "SIGHUP"])
def test_a_reload_adds_symbols_and_strategies_without_dropping_the_feed(rig, by_signal):
    rig.configure(feed={"symbols": [BTC]}).start()
    rig.configure({"coin": COIN, "hold": HOLD}, feed={"symbols": [BTC, ETH]})
    rig.daemon.signal(signal.SIGHUP) if by_signal else rig.tell("reload")
    rig.await_log("reloaded")
    rig.await_log("fill", strategy="hold", symbol=ETH)
    rig.finish()
    assert rig.counters.connection_attempts == 1 and set(rig.counters.subscriptions.values()) == {1}
    assert epochs(rig, "coin") == ["started"]


def test_a_bad_edit_is_refused_whole_and_the_old_config_runs_on(rig):
    rig.start()
    good = rig.configure({"coin": COIN, "hold": HOLD}).config.read_text()
    edits = [
        ('"every_s"', '"evry_s"', "every_s"),
        ('"ETHUSDT"', '"NOSUCHUSDT"', "NOSUCHUSDT"),
        ("127.0.0.1:0", "127.0.0.1:1", "metrics.listen needs a restart"),
        ("limits = {", "limits = {{", "not valid TOML"),
    ]
    for old, new, named in edits:
        rig.config.write_text(good.replace(old, new))
        message = rig.run("reload", "--state-dir", rig.state, status=2).stderr
        assert named in message and "old config runs on" in message
    rig.daemon.signal(signal.SIGHUP)
    rig.until(lambda: rig.metric("tickpaper_reload_failures_total") == len(edits) + 1)
    rig.await_trading()
    rig.finish()
    assert [row["strategy"] for row in rig.export("accounts")] == ["coin"]


def test_a_start_refused_for_a_mistyped_symbol_costs_no_position_and_nothing_learned(rig):
    rig.configure({"hold": HOLD}).start()
    rig.until(lambda: len(rig.rows("fills")) >= 2)
    rig.stop()
    fills, symbols = rig.export("fills"), rig.tables["feed"]["symbols"]
    rig.configure(feed={"symbols": ["BTCCUSDT"]})
    assert "BTCCUSDT is not among" in rig.tell("run", status=2).stderr
    rig.configure(feed={"symbols": symbols}).start(trading=False)
    rig.until(lambda: rig.status()["frames"] > 100)
    rig.stop()
    assert rig.export("fills") == fills


def test_a_plugin_that_exits_on_import_does_not_hang_a_reload(rig):
    (rig.folder / "quits.py").write_text("raise SystemExit('not today')")
    rig.start().configure({"quits": {"kind": "quits.py:Any"}})
    assert "not today" in rig.tell("reload", status=2).stderr
    rig.await_trading()


def test_removing_a_strategy_closes_its_positions_and_keeps_its_history(rig):
    rig.configure({"coin": COIN, "hold": HOLD}).start().until(
        lambda: len(rig.account("hold")["positions"]) == 2
    )
    opened = rig.rows("fills", strategy="hold")
    rig.configure({"coin": COIN}).tell("reload")
    await_flat(rig, "hold")
    assert rig.account("hold")["standing"] == "removed"
    rig.finish()
    fills = rig.rows("fills", strategy="hold")
    assert fills[: len(opened)] == opened and {fill["purpose"] for fill in fills[len(opened) :]} == {
        "removed"
    }


def test_removing_a_symbol_closes_its_positions_and_then_unsubscribes(rig):
    rig.configure({"hold": HOLD}).start().await_log("fill", symbol=ETH)
    rig.configure(feed={"symbols": [BTC]}).tell("reload")
    rig.await_log("disconnected", detail=f"{ETH}: dropped")
    rig.until(lambda: [held["symbol"] for held in rig.account("hold")["positions"]] == [BTC])
    rig.tell("reload")
    assert rig.metric("tickpaper_feed_disconnects_total") == 0
    rig.finish()


def test_changed_limits_parameters_and_model_files_each_start_an_epoch(rig):
    model = rig.folder / "model.txt"
    model.write_text("1")
    mine = plugin("FromModel", model="model.txt")
    rig.configure({"mine": mine, "coin": COIN}).start().await_log("fill", strategy="mine")
    rig.tell("reload")
    assert epochs(rig, "mine") == epochs(rig, "coin") == ["started"]
    model.write_text("-1")
    rig.configure({"mine": mine, "coin": {**COIN, "seed": 9}}).tell("reload")
    rig.until(lambda: [held["qty"] < 0 for held in rig.account("mine")["positions"]] == [True, True])
    rig.configure(limits={"max_spread_bps": 40}).tell("reload")
    rig.stop()
    assert epochs(rig, "mine") == epochs(rig, "coin") == ["started", "model changed", "settings changed"]
    assert {(row["epoch"], row["exposure"]) for row in rig.rows("signals", strategy="mine")} == {
        (1, 1),
        (2, -1),
    }
    model.unlink()
    rig.verify()


def test_a_change_of_depth_keeps_the_connection(rig):
    rig.start().configure(feed={"depth": 200}).tell("reload")
    rig.until(lambda: rig.counters.subscriptions[f"orderbook.200.{ETH}"])
    rig.await_trading()
    rig.finish()
    assert rig.counters.connection_attempts == 1


def test_a_strategy_that_raises_is_flattened_disabled_and_reported_while_others_go_on(rig):
    rig.configure({"coin": COIN, "faulty": plugin("Raises")}).start()
    detail = rig.await_log("strategy_failed", strategy="faulty", level="error")["detail"]
    assert "ZeroDivisionError" in detail and "plugins.py, line" in detail
    rig.await_log("fill", strategy="faulty", side="sell")
    rig.until(lambda: rig.metric("tickpaper_strategy_standing", standing="failed") == 1)
    await_flat(rig, "faulty")
    assert "a slip of the author's" in rig.tell("status").stdout
    rig.await_trading(strategy="coin")
    rig.finish()


def test_pause_resume_flatten_and_reset(rig):
    rig.configure({"coin": COIN, "hold": HOLD}).start().until(
        lambda: len(rig.account("hold")["positions"]) == 2
    )
    rig.tell("pause", "coin")
    paused_ns = time.time_ns()
    rig.await_log("refusal", strategy="coin", cause="paused")
    rig.kill()
    rig.start(trading=False)
    standings = [
        account["standing"] for account in json.loads(rig.tell("status", "--json").stdout)["accounts"]
    ]
    assert standings == ["paused", "trading"]
    assert all(
        row["reduce_only"] for row in rig.rows("orders", strategy="coin") if row["time_ns"] > paused_ns
    )
    rig.tell("resume", "coin")
    rig.await_trading(strategy="coin")

    rig.tell("flatten")
    await_flat(rig, "hold")
    await_flat(rig, "coin")
    spent = rig.account("hold")
    assert spent["standing"] == "paused" and spent["balance"] != 10_000
    rig.tell("reset", "hold")
    fresh = rig.account("hold")
    assert (fresh["balance"], fresh["epoch"], fresh["net_pnl"]) == (10_000, 2, spent["net_pnl"])
    rig.finish()
    assert Decimal(rig.rows("ledger", kind="reset")[0]["balance"]) == 10_000
    rig.check_books()


def test_the_socket_is_the_owners_alone_and_outlasts_nonsense(rig, monkeypatch):
    rig.start()
    assert stat.S_IMODE((rig.state / "control.sock").stat().st_mode) == 0o600
    monkeypatch.chdir(rig.state)
    for nonsense in (b"\n", b'{"action":"sell"}\n', b"x" * 70_000 + b"\n"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("control.sock")
            client.sendall(nonsense)
            assert json.loads(client.recv(65_536))["error"]
    assert "coin" in rig.tell("pause", "coinn", status=2).stderr.partition("coinn")[2]
    assert rig.account("coin")["standing"] == "trading"
    rig.kill()
    assert "no daemon is running" in rig.tell("status", status=1).stderr


@pytest.mark.parametrize("abstract", [False, True], ids=["path", "abstract"])
def test_systemd_hears_of_readiness_reloads_and_stopping(rig, tmp_path_factory, abstract):
    address = f"@tickpaper-test-{uuid.uuid4()}" if abstract else str(tmp_path_factory.mktemp("n") / "notify")

    def hear(expected):
        while not (message := manager.recv(4096).decode()).startswith(expected):
            assert message == "WATCHDOG=1"

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address.replace("@", "\0", abstract))
        manager.settimeout(60)
        rig.launch(environment={"NOTIFY_SOCKET": address})
        assert manager.recv(4096) == b"READY=1"
        rig.daemon.signal(signal.SIGHUP)
        hear("RELOADING=1\nMONOTONIC_USEC=")
        hear("READY=1")
        rig.daemon.signal(signal.SIGTERM)
        hear("STOPPING=1")
        assert rig.daemon.wait().status == 0


def test_the_watchdog_is_fed_only_while_the_engine_runs(rig):
    address, stall = f"tickpaper-test-{uuid.uuid4()}", rig.folder / "stall"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{address}")
        manager.settimeout(60)
        rig.configure({"slow": plugin("Stalls")})
        rig.launch(environment={"NOTIFY_SOCKET": f"@{address}", "STALL_FILE": str(stall)})
        assert [manager.recv(4096) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        stall.touch()
        manager.settimeout(1.5)
        with pytest.raises(TimeoutError):
            for _ in range(20):
                manager.recv(4096)
        stall.unlink()
        manager.settimeout(60)
        assert manager.recv(4096) == b"WATCHDOG=1"
