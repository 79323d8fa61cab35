"""`tickpaper send`, and the kind `outside` live."""

import json
import subprocess
import sys

import pytest

from service.rig import BTC, ETH, HOLD
from service.tapes import records, tape_files
from support import tickpaper


def messages(rig):
    return [json.loads(record["text"]) for _, record in records(rig) if record.get("tickpaper") == "message"]


@pytest.fixture
def outside(rig):
    rig.configure({"mine": {"kind": "outside"}, "hold": HOLD}).start()
    rig.until(
        lambda: (
            len(rig.rows("fills", strategy="hold")) > 1
            and all(s["tradable"] for s in rig.status()["symbols"])
        )
    )
    return rig


def test_a_message_is_on_disk_when_send_returns_and_survives_a_kill_verify_and_a_replay(outside):
    rig, message = outside, {"symbol": BTC, "exposure": 0.5, "reason": "=why"}
    rig.tell("send", "mine", json.dumps(message))
    rig.kill()
    assert messages(rig) == [message]
    assert [(row["symbol"], row["exposure"]) for row in rig.rows("signals", strategy="mine")] == [(BTC, 0.5)]
    rig.start(trading=False).until(lambda: rig.rows("fills", strategy="mine"))
    rig.finish()
    rig.tell("replay", *tape_files(rig), "--state-dir", rig.folder / "again")
    assert rig.export("fills", rig.folder / "again") == rig.export("fills")
    grid = ["--strategy", "mine", "--vary", "notional=1000,2000", "--jobs", "1", "--folds", "1"]
    tickpaper("sweep", *tape_files(rig), *grid, "-c", rig.config, "-o", rig.folder / "sweep")
    runs = (rig.folder / "sweep/runs").iterdir()
    assert len({signal["strategy"] for run in runs for signal in rig.export("signals", run)}) == 2


def test_a_bad_message_is_refused_with_the_reason_and_changes_nothing(outside):
    rig = outside
    for name, text, reason in [
        ("mine", "buy", "one JSON object"),
        ("mine", "[" * 5000, "limit of 32 levels"),
        ("mine", '{"symbol": "BTCUSDT", "exposure": 2}', "<= 1.0 - at `exposure`"),
        ("mine", '{"symbol": "BTCUSDT", "exposure": 1, "stop": 5}', "unknown field `stop`"),
        ("mine", '{"symbol": "BTCUSD", "exposure": 1}', "does not trade 'BTCUSD'"),
        ("mine", json.dumps({"symbol": BTC, "exposure": 1, "reason": "x" * 20_000}), "16 KiB"),
        ("hold", "{}", "has no on_message"),
        ("mien", "{}", "did you mean mine?"),
    ]:
        assert reason in rig.tell("send", name, text, status=2).stderr
    lines = [
        json.dumps({"symbol": BTC, "exposure": 1}),
        "",
        "nonsense",
        json.dumps({"symbol": ETH, "exposure": -1}),
    ]
    command = [sys.executable, "-m", "tickpaper", "send", "mine", "-c", rig.config]
    piped = subprocess.run(command, input="\ufeff" + "\r\n".join(lines), capture_output=True, text=True)
    assert piped.returncode == 2 and "line 3: " in piped.stderr
    rig.finish()
    assert [message["symbol"] for message in messages(rig)] == [BTC, ETH]
    assert not rig.rows("refusals", cause="invalid_signal")
