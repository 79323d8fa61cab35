"""`verify`, and replaying a live run's own tape."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import zstandard

from service import sabotage
from service.rig import COIN, HOLD, LEARNER, MAKER
from service.tapes import alter_a_traded_price, read_lines, records, tape_files, write_lines
from support import tickpaper


def test_replaying_a_runs_own_tape_gives_the_same_predictions_orders_fills_and_equity(bare_rig):
    rig = bare_rig.serve(speed=5).configure({"coin": COIN, "learner": LEARNER, "maker": MAKER})
    rig.start().await_log("fill", strategy="learner")
    rig.kill()
    rig.start().await_log("fill", strategy="maker")
    rig.stop()
    rig.tell("replay", *tape_files(rig), "--state-dir", rig.folder / "again")
    for table in ("signals", "orders", "fills", "ledger", "accounts"):
        assert rig.export(table, rig.folder / "again") == rig.export(table) != []


def test_ten_strategies_share_one_connection_and_each_gets_what_it_would_alone(rig):
    ten = {f"coin{seed}": {**COIN, "seed": seed, "notional": 20_000, "balance": 1e6} for seed in range(10)}
    rig.configure(ten).start()
    rig.until(lambda: len({entry["strategy"] for entry in rig.log("fill")}) == 10)
    rig.stop()
    assert rig.counters.connection_attempts == 1
    together = rig.export("fills")
    for name, table in list(ten.items())[::3]:
        rig.configure({name: table}).tell("replay", *tape_files(rig), "--state-dir", rig.folder / name)
        assert (
            rig.export("fills", rig.folder / name)
            == [row for row in together if row["strategy"] == name]
            != []
        )


def test_an_altered_price_is_found_and_the_first_difference_named(rig):
    rig.configure({"hold": HOLD}).start().finish()
    fill = alter_a_traded_price(rig)
    message = rig.verify(status=1).stderr
    assert all(words in message for words in ("the run differs", f"hold {fill['symbol']}", "in the journal"))


def test_a_tape_file_that_no_retention_expired_is_missed(rig):
    rig.start().stop()
    rig.start().stop()
    tape_files(rig)[0].unlink()
    assert "record 0 is missing" in rig.verify(status=1).stderr
    rig.verify("--since-upgrade")


def test_an_alteration_that_changes_no_decision_is_found_too(rig):
    rig.start().stop()
    [path] = tape_files(rig)
    write_lines(path, [line.replace(b'"conn_id":"', b'"conn_id":"x') for line in read_lines(path)])
    assert f"{path} was altered" in rig.verify(status=1).stderr
    write_lines(path, read_lines(path)[:-5])
    assert "lacks record" in rig.verify(status=1).stderr


@pytest.mark.parametrize("closed_by", ["a rotation", "a stop", "the last stop"])
def test_a_line_added_to_a_closed_tape_file_is_found(rig, closed_by):
    rig.configure(storage={"rotate_every_s": 1 if closed_by == "a rotation" else 3600}).start()
    if closed_by == "a stop":
        rig.stop()
        rig.start()
    rig.until(lambda: len(tape_files(rig)) > 1 or closed_by == "the last stop")
    rig.finish()
    path = tape_files(rig)[0]
    write_lines(path, [*read_lines(path), read_lines(path)[-2]])
    assert f"{path} was added to after it was closed" in rig.verify(status=1).stderr


def test_a_difference_that_first_shows_after_a_packages_upgrade_is_put_down_to_it(rig):
    rig.start(sabotage=sabotage.pose_as_older_package).stop()
    assert {"onnxruntime", "numpy"} < records(rig)[1][1]["versions"].keys()
    rig.start().stop()
    with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db, db:
        db.execute("UPDATE fills SET fee = '0' WHERE rowid = (SELECT max(rowid) FROM fills)")
    assert "made by another version (onnxruntime 0.0.1, now" in rig.verify(status=1).stderr


def test_an_altered_journal_is_found(rig):
    rig.start().stop()
    with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db, db:
        db.execute("UPDATE fills SET fee = '0' WHERE rowid = 1")
    assert "fee is 0 in the journal" in rig.verify(status=1).stderr


def test_an_altered_balance_is_found(rig):
    rig.start().stop()
    with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db, db:
        db.execute("UPDATE accounts SET equity = '20000'")
    assert "equity is 20000 in the journal" in rig.verify(status=1).stderr


def test_after_an_upgrade_the_journal_stands_and_verify_tells_another_version_from_a_difference(rig):
    rig.start(sabotage=sabotage.pose_as_older_version).kill()
    before = rig.export("ledger")
    rig.start().await_log("restated")
    rig.stop()
    assert rig.export("ledger")[: len(before)] == before
    rig.check_books()
    message = rig.verify(status=1).stderr
    assert "made by another version (tickpaper 0.0.1" in message and "differs" not in message
    assert "from the checkpoint" in rig.verify("--since-upgrade").stdout
    rig.start().stop()
    assert not rig.log("restated")


def test_tape_files_are_proved_apart_in_parallel_or_by_time(rig):
    rig.configure({"coin": COIN, "learner": LEARNER}, storage={"rotate_every_s": 1}).start()
    rig.until(lambda: len(tape_files(rig)) > 4)
    rig.stop()
    whole = rig.verify().stdout
    assert f"{len(records(rig)):,} records" in whole and f"{len(rig.rows('fills')):,} fills" in whole
    assert tickpaper("verify", rig.state, "--jobs", 2).stdout == whole

    with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db, db:
        db.execute("UPDATE fills SET fee = '0' WHERE rowid = 1")
    spoilt = datetime.fromtimestamp(rig.rows("fills")[0]["time_ns"] / 1e9, UTC)
    rig.verify("--until", spoilt.isoformat(), status=1)
    assert (
        "from the checkpoint" in rig.verify("--since", (spoilt + timedelta(seconds=2.5)).isoformat()).stdout
    )
    assert "the tape runs from" in rig.verify("--until", "2020-01-01", status=2).stderr


@pytest.mark.slow
def test_a_dask_cluster_finds_what_one_process_does(rig):
    distributed = pytest.importorskip("distributed")
    rig.configure({"coin": COIN, "learner": LEARNER}, storage={"rotate_every_s": 1}).start()
    rig.until(lambda: len(tape_files(rig)) > 4)
    rig.stop()
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):

        def on_dask(status):
            there = tickpaper("verify", rig.state, "--scheduler", cluster.scheduler_address, check=False)
            here = rig.verify(status=status)
            assert (there.returncode, there.stdout) == (status, here.stdout) and here.stderr in there.stderr
            return there.stdout + there.stderr

        assert f"{len(records(rig)):,} records" in on_dask(0)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
        assert sum(done) == len(tape_files(rig)) and min(done) > 0

        with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db, db:
            db.execute("UPDATE fills SET fee = '0' WHERE rowid = (SELECT max(rowid) FROM fills)")
        assert "fee is 0 in the journal" in on_dask(1)

        path = tape_files(rig)[1]
        header, *rest = read_lines(path)
        write_lines(path, [re.sub(rb'"format":\d+', b'"format":99', header), *rest])
        assert "upgrade tickpaper" in on_dask(2)
    assert "upgrade tickpaper" in tickpaper("verify", rig.state, "--jobs", 2, check=False).stderr


def test_a_checkpoint_that_the_tape_before_it_does_not_lead_to_is_found(rig):
    rig.configure({"hold": HOLD}, storage={"rotate_every_s": 1}).start()
    rig.until(lambda: len(tape_files(rig)) > 2)
    rig.stop()
    path = rig.state / "checkpoints" / f"{tape_files(rig)[1].name[:14]}.checkpoint"
    file = msgspec.msgpack.decode(zstandard.decompress(path.read_bytes()))
    engine = msgspec.msgpack.decode(file["engine"])
    engine["runners"]["hold"]["state"]["account"]["peak_equity"] = "10500"
    file["engine"] = msgspec.msgpack.encode(engine)
    path.write_bytes(zstandard.compress(msgspec.msgpack.encode(file)))
    assert "the account of hold in the checkpoint" in rig.verify(status=1).stderr
