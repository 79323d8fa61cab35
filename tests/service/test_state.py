"""Stopping, crashing and starting again, and what lies in the state folder."""

import json
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from functools import partial

import pytest

from service import sabotage
from service.rig import BTC, COIN, ETH, HOLD, LEARNER, MAKER, fetch, plugin
from service.tapes import records, tape_files
from tickpaper.errors import InputError
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.lines import read_blocks
from tickpaper.storage.tape import TapeWriter


def checkpoints(rig):
    return sorted((rig.state / "checkpoints").glob("*.checkpoint"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(rig, number):
    rig.start().stop(number)
    assert rig.log()[-1]["event"] == "stopped"
    assert rig.daemon.stdout.read_text() == ""
    assert not (rig.state / "control.sock").exists()
    assert len(rig.log("fill")) == len(rig.export("fills"))


def test_a_restart_keeps_balance_and_history_in_agreement_and_pays_in_nothing(rig):
    rig.configure({"coin": COIN, "hold": HOLD}).start().await_trading(strategy="coin")
    rig.stop()
    before, held = rig.export("fills"), rig.rows("fills", strategy="hold")
    rig.start().await_log("downtime")
    rig.finish()
    assert rig.export("fills")[: len(before)] == before
    assert held and rig.rows("fills", strategy="hold") == held
    assert {row["kind"] for row in rig.rows("ledger")} <= {"fee", "pnl", "funding"}
    assert [row["cause"] for row in rig.rows("epochs")] == ["started", "started"]
    rig.check_books()


def test_an_order_resting_at_a_kill_is_not_stuck(bare_rig):
    def resting():
        latest = {update["order_id"]: update["status"] for update in rig.rows("order_updates")}
        return {order_id for order_id, status in latest.items() if status == "open"}

    rig = bare_rig.serve(GeneratedMarket([BTC, ETH], seed=1)).configure({"maker": MAKER})
    at_kill = set()
    while not at_kill:
        rig.start(trading=False).until(resting)
        rig.kill()
        at_kill = resting()
    rig.start(trading=False).until(lambda: not at_kill & resting())
    rig.finish()
    assert {o["status"] for o in rig.export("orders") if o["order_id"] in at_kill} <= {"filled", "cancelled"}


def test_a_kill_between_checkpoints_keeps_predictions_and_what_was_learnt(bare_rig):
    rig = bare_rig.serve(speed=5).configure({"learner": LEARNER}).start()
    updates = rig.until(lambda: (n := rig.metric("tickpaper_model_updates")) and n > 20 and n)
    rig.kill()
    before = rig.export("signals")
    assert any(float(row["confidence"]) not in (0, 1) for row in before)
    assert len(checkpoints(rig)) == 1  # the empty one of the first start
    rig.faults.refuse_connections(1000)
    rig.start(trading=False)
    assert rig.metric("tickpaper_model_updates") >= updates
    rig.finish()
    assert rig.export("signals")[: len(before)] == before


def test_a_halt_survives_a_kill(rig):
    rig.configure({"coin": COIN | {"limits": {"max_drawdown_pct": 0.001}}}).start().await_log("halted")
    rig.kill()
    assert rig.start(trading=False).account("coin")["standing"] == "halted"


def test_power_failing_during_a_checkpoint_leaves_the_last_good_one(rig):
    rig.configure({"learner": LEARNER, "coin": COIN}, storage={"checkpoint_every_s": 0.3})
    rig.launch(sabotage=partial(sabotage.die_at_sync, "checkpoints", 5))
    assert rig.daemon.wait().status == -signal.SIGKILL
    assert (rig.state / "checkpoints" / "partial").exists()
    rig.start().finish()
    assert not rig.log("recovery") and not rig.log("restated")


@pytest.mark.parametrize("damaged", [1, 99], ids=["latest", "all"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_the_tape(rig, damaged):
    rig.configure(storage={"checkpoint_every_s": 0.2}).start().await_trading()
    rig.kill()
    for path in checkpoints(rig)[-damaged:]:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)
    rig.start()
    assert "is damaged" in rig.log("recovery")[0]["detail"] and not rig.log("restated")
    rig.finish()
    rig.check_books()


@pytest.mark.parametrize(
    "junk", [bytes(4096), b"\xff" * 100, b"\x28\0\0junk\n"], ids=["zeros", "noise", "a garbled line"]
)
def test_what_a_power_cut_leaves_at_the_tapes_end_is_passed_over(rig, junk):
    rig.start().kill()
    before = rig.export("fills")
    with tape_files(rig)[-1].open("ab") as file:
        file.write(junk)
    rig.start().finish()
    assert rig.export("fills")[: len(before)] == before


def test_an_empty_tape_file_from_before_the_clock_went_back_hides_nothing(rig):
    rig.start().stop()
    (rig.state / "tape" / f"{len(records(rig)):014d}-29990101T000000Z.tape.zst").touch()
    rig.start().finish()


def test_a_lost_tape_is_refused_until_recover_and_no_money_is_invented(rig):
    rig.start().kill()
    tape_files(rig)[0].unlink()
    before = rig.export("accounts")
    assert f"run `tickpaper recover {rig.state}`" in rig.tell("run", status=2).stderr
    assert "Lost: the tape of records 0 to" in rig.run("recover", rig.state).stdout
    assert rig.export("accounts") == before
    rig.start().stop()
    assert "Not proved: the first" in rig.verify().stdout
    rig.check_books()


def test_it_outlives_its_folder_and_then_still_obeys_and_keeps_others_out(rig):
    rig.configure({"coin": COIN, "quoter": plugin("Quoter")}).start()
    before = rig.rows("fills")
    shutil.rmtree(rig.state, ignore_errors=True)
    rig.until(lambda: len(tape_files(rig)) == 2 and (rig.state / "control.sock").exists())
    assert "journal.sqlite was removed" in rig.log("file_restored")[0]["detail"]
    rig.tell("pause", "quoter")
    assert "another tickpaper is using" in rig.run("recover", rig.state, status=1).stderr
    rig.finish()
    assert rig.rows("fills")[: len(before)] == before and len(rig.rows("fills")) == len(rig.log("fill"))


@pytest.mark.parametrize(
    ("module", "constant"),
    [("journal", "JOURNAL_FORMAT"), ("checkpoints", "CHECKPOINT_FORMAT"), ("tape", "TAPE_FORMAT")],
)
def test_a_newer_format_is_refused_untouched(rig, module, constant):
    rig.start(sabotage=partial(sabotage.pose_as_newer_format, f"tickpaper.storage.{module}", constant)).stop()
    before = contents(rig.state)
    assert "upgrade tickpaper" in rig.tell("run", status=2).stderr
    assert contents(rig.state) == before


def test_a_second_daemon_is_refused_and_readers_are_not(rig):
    rig.start()
    assert "another tickpaper is using" in rig.tell("run", status=1).stderr
    for table in ("fills", "orders", "signals", "ledger", "accounts"):
        assert rig.export(table)
    assert "Verified" in rig.verify().stdout
    assert "coin" in rig.tell("status").stdout
    rig.await_trading()


def test_a_busy_port_is_named(rig):
    rig.configure(metrics={"listen": f"127.0.0.1:{rig.exchange.port}"})
    assert "set another metrics.listen" in rig.tell("run", status=1).stderr


def test_with_no_strategies_it_records_a_tape_that_can_be_traded_later(rig):
    rig.configure({}).start(trading=False).until(lambda: rig.metric("tickpaper_feed_messages_total") > 100)
    assert fetch(f"{rig.url}readyz")[0] == 200
    rig.finish()
    assert rig.export("accounts") == []
    rig.configure({"hold": HOLD}).tell("replay", *tape_files(rig), "--state-dir", rig.folder / "later")
    assert {fill["symbol"] for fill in rig.export("fills", rig.folder / "later")} == {BTC, ETH}


def test_tapes_rotate_and_each_file_replays_alone(rig):
    rig.configure(storage={"rotate_every_s": 1}).start().until(lambda: len(tape_files(rig)) >= 4)
    rig.finish()
    assert tape_files(rig)[0].name.startswith("0" * 14)
    rig.configure({"hold": HOLD})
    for number, path in enumerate(tape_files(rig)[1:3]):
        rig.tell("replay", path, "--state-dir", rig.folder / f"alone{number}")
        assert {fill["symbol"] for fill in rig.export("fills", rig.folder / f"alone{number}")} == {BTC, ETH}


def test_a_retention_deletes_only_old_tapes_and_the_rest_still_verifies(rig):
    rig.configure(storage={"rotate_every_s": 1, "retention_days": 1}).start()
    rig.until(lambda: len(tape_files(rig)) >= 3)
    old, young = tape_files(rig)[:2]
    os.utime(old, (time.time() - 90_000,) * 2)
    rig.await_log("tape_expired", file=old.name)
    rig.kill()
    rig.start().stop()
    assert not old.exists() and young.exists()
    assert "from the checkpoint at record" in rig.verify().stdout
    rig.check_books()


def test_on_a_nearly_full_disk_it_alerts_and_opens_nothing(rig):
    too_much_mb = 2 * shutil.disk_usage(rig.folder).total / 1e6
    rig.configure(storage={"min_free_mb": too_much_mb}).start(trading=False)
    rig.await_log("disk_full", level="error")
    rig.await_log("refusal", cause="disk_full")
    rig.until(lambda: rig.metric("tickpaper_brake", cause="disk_full") == 1)
    assert not rig.rows("orders")
    rig.configure(storage={"min_free_mb": 0}).tell("reload")
    rig.await_log("disk_full_cleared")
    rig.await_trading()
    rig.finish()


def test_a_write_that_fails_ends_the_process_and_corrupts_nothing(rig):
    rig.launch(sabotage=partial(sabotage.limit_file_size, 400_000))
    ended = rig.daemon.wait()
    assert ended.status == 1
    assert f"cannot write to {rig.state}" in ended.stderr.splitlines()[-1]
    logged = len(rig.log("fill"))
    assert len(rig.export("fills")) == logged
    rig.start().finish()
    rig.check_books()
    with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_funding_due_during_downtime_is_booked_once_from_history(bare_rig):
    def announced_s():
        """The next settlement, unless the tape ends just as one passes."""
        frames = [frame for _, frame in records(rig) if "topic" in frame]
        due_ms = max(int(f["data"].get("nextFundingTime", 0)) for f in frames if "tickers" in f["topic"])
        return due_ms > frames[-1]["ts"] and due_ms // 1000

    rig = bare_rig.serve(GeneratedMarket([BTC], funding_interval_s=1), [BTC]).configure({"hold": HOLD})
    rig.start().kill()
    while not (first_s := announced_s()):
        rig.start(trading=False).until(announced_s)
        rig.kill()
    time.sleep(2.1)
    back_s = time.time()
    rig.faults.fail_rest(1000)
    rig.start(trading=False).await_log("cannot_fetch_funding")
    rig.kill()  # the debt has to outlive this too
    rig.faults.fail_rest(0)
    rig.start(trading=False).until(lambda: '"owed_funding":[]' in rig.rows("accounts")[0]["state"])
    rig.finish()

    funding = rig.rows("ledger", kind="funding")
    booked = {datetime.fromisoformat(row["reference"].split()[0]).timestamp(): row for row in funding}
    assert len(booked) == len(funding)
    qty, rest = Decimal(rig.rows("fills")[-1]["position"]), f"{rig.exchange.rest_url}/v5/market"
    history = json.loads(fetch(f"{rest}/funding/history?category=linear&symbol={BTC}")[1])["result"]["list"]
    rates = {int(row["fundingRateTimestamp"]) // 1000: Decimal(row["fundingRate"]) for row in history}
    assert back_s - first_s > 1
    for second in range(first_s, int(back_s) + 1):
        assert "from history" in booked[second]["reference"]
        owed = (
            -qty * rates[second] * Decimal(rig.rows("fills")[-1]["price"])
        )  # the mark stays near that price
        assert Decimal(booked[second]["amount"]) == pytest.approx(owed, rel=Decimal("0.01"))


def test_all_of_a_large_tape_whose_writer_was_killed_is_read(tmp_path):
    """zstandard's own reader held back the last block whenever that straddled the end of a read."""
    lines = [b"%d %b\n" % row for row in GeneratedMarket([BTC]).frames(seconds=40)]
    writer = TapeWriter(tmp_path, 0, 0)
    for start in range(0, len(lines), 50):
        writer.append(lines[start : start + 50])
        assert [line for block in read_blocks(writer.segment.path) for line in block] == lines[: start + 50]
    killed = writer.segment.path.read_bytes()
    writer.close()
    writer.segment.path.write_bytes(killed + b"\xff" * 9)
    read = []
    with pytest.raises(InputError, match="damaged"):
        for block in read_blocks(writer.segment.path):
            read += block
    assert read == lines


def test_a_folder_that_was_a_demo_stays_marked_and_so_does_a_replay_of_it(rig):
    rig.start_demo()
    rig.await_log("fill")
    rig.stop()
    rig.start(trading=False)
    assert rig.status()["simulated"] and rig.metric("tickpaper_simulated") == 1
    rig.stop()
    again = rig.tell("replay", tape_files(rig)[-1], "--state-dir", rig.folder / "again")
    assert "SIMULATED" in again.stderr
    with closing(sqlite3.connect(rig.folder / "again/journal.sqlite")) as db:
        assert dict(db.execute("SELECT name, value FROM facts"))["simulated"] == 1
