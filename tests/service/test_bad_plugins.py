"""Whatever a plug-in does, the others get the result that they would get without it."""

import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from scripted import along, write_inputs
from service import sabotage
from service.rig import BTC, COIN, HOLD, LEARNER
from service.tapes import records, tape_files
from support import replay
from tickpaper.events import PluginSlow, PluginStopped
from tickpaper.plugins.guard import Guard
from tickpaper.service.slow_plugins import Meter, SlowPlugins

FILE = Path(__file__).with_name("bad_plugins.py")
PLACE = r" \(bad_plugins\.py, line \d+\)"
GOOD = {"coin": COIN, "learner": LEARNER}

FAILURES = {
    "writes_mid": "AttributeError.*" + PLACE,
    "unlocks_book": "ValueError: cannot set WRITEABLE.*" + PLACE,
    "cancels": "CancelledError.*" + PLACE,
    "interrupts": "KeyboardInterrupt.*" + PLACE,
    "exits": "SystemExit: 3" + PLACE,
    "unspeakable": "Unspeakable.*" + PLACE,
    "raises_surrogate": r"ValueError: \\udc80" + PLACE,
    "lazy_quotes": "ZeroDivisionError.*" + PLACE,
    "cycle": r"holds itself.*\(in items\)",
    "grows": "70 MiB, and the limit is 64",
    "half_an_int": r"Expected `int`, got `float` - at `\$.count`",
    "deque": r"a deque cannot be saved \(in items\)",
    "hidden_array": r"State.items\[-1\] holds a ndarray, which would come back as a bytes",
    "defaultdict": "State.table holds a defaultdict",
}
REFUSALS = {
    "endless_quotes": "invalid_signal",
    "returns_unspeakable": "invalid_signal",
    "returns_object": "invalid_signal",
    "returns_tensor": "invalid_signal",
    "reports_exception": "x",
    "reports_unspeakable": "<Unspeakable that cannot be shown>",
    "reports_endless_causes": "other",
}
HARMLESS = ("reshapes", "surrogate_reason", "sets_precision", "sets_numpy_errors")


def bad(mistake, **more):
    return {"kind": f"{FILE}:Bad", "mistake": mistake, "symbols": [BTC], **more}


def failure_of(rig, name):
    return rig.await_log("strategy_failed", strategy=name)["detail"]


def assert_the_others_are_untouched(rig, good=GOOD):
    """The tape holds the brakes, and so the time that the bad plug-in cost."""
    live = [row for row in rig.export("fills") if row["strategy"] in good]
    rig.configure(good).tell("replay", *tape_files(rig), "--state-dir", rig.folder / "alone")
    assert rig.export("fills", rig.folder / "alone") == live != []


def assert_flat(rig, name):
    rig.until(lambda: rig.account(name)["standing"] == "failed" and not rig.account(name)["positions"])


def test_whatever_it_raises_returns_reports_or_keeps_only_its_own_strategy_suffers(bare_rig):
    strategies = GOOD | {name: bad(name) for name in (*FAILURES, *REFUSALS, *HARMLESS)}
    rig = bare_rig.serve(speed=3).configure(strategies, storage={"checkpoint_every_s": 1}).start()
    for name, cause in FAILURES.items():
        assert re.search(cause, failure_of(rig, name)), name
        assert_flat(rig, name)
    for name, cause in REFUSALS.items():
        rig.await_log("refusal", strategy=name, cause=cause)
    rig.await_log("fill", strategy="surrogate_reason", side="sell")
    assert {rig.account(name)["standing"] for name in (*GOOD, *REFUSALS, *HARMLESS)} == {"trading"}
    rig.kill()
    rig.start().await_trading(strategy="coin")
    assert not rig.log("restated")
    rig.finish()
    assert_the_others_are_untouched(rig)


def test_a_hook_that_hangs_is_interrupted_and_stays_disabled_until_it_is_resumed(rig):
    hanging = {
        name: bad(name)
        for name in ("loops", "waits", "import_hangs", "catches_all", "reports_for_ever", "shrugs")
    }
    hanging |= {
        "health": {"kind": f"{FILE}:HangsInHealth"},
        "portfolio": {"kind": f"{FILE}:HangingPortfolio"},
    }
    gated = {"gated": HOLD | {"gates": ["stuck"]}}
    rig.configure(GOOD | hanging | gated, gates={"stuck": {"kind": f"{FILE}:HangingGate"}})
    rig.start(sabotage=sabotage.be_impatient)
    for name in hanging:
        assert re.match("it hung, and was interrupted" + PLACE, failure_of(rig, name)), name
        assert_flat(rig, name)
    assert "gate stuck stays shut until a reload: it hung" in rig.await_log("gate_failed")["detail"]
    assert rig.metric("tickpaper_strategy_seconds_total", strategy="loops") > 0.2
    rig.kill()

    def interruptions():
        return sum(record.get("tickpaper") == "hook_interrupted" for _, record in records(rig))

    before = interruptions()
    rig.start().await_trading(strategy="coin")  # with all its patience, so a second hang would be seen
    assert not rig.log("restated") and rig.account("loops")["standing"] == "failed"
    rig.finish()
    assert interruptions() == before >= len(hanging)
    rig.start(sabotage=sabotage.be_impatient).tell("resume", "loops")
    rig.await_log("fill", strategy="loops", side="sell")
    rig.finish()
    assert_the_others_are_untouched(rig)


def test_a_replay_interrupts_a_hang_too_and_is_verified_without_it(rig):
    rig.start().stop()
    command = ("replay", *tape_files(rig), "--state-dir", rig.folder / "again", "-c", rig.config)
    rig.configure({"coin": COIN, "loops": bad("loops")}, broker={"latency_ms": 0})
    ended = rig.spawn(*command, sabotage=sabotage.be_impatient).wait()
    assert ended.status == 0 and "loops BTCUSDT strategy_failed: it hung" in ended.stderr
    assert (
        "loops: proved"
        in rig.spawn("verify", rig.folder / "again", sabotage=sabotage.forbid_interruptions).wait().stdout
    )


def test_one_that_keeps_the_engine_behind_is_named_and_then_disabled(rig):
    rig.configure(GOOD | {"slow": {"kind": f"{FILE}:SlowInEveryCall"}}).start(sabotage=sabotage.be_impatient)
    assert re.search(
        r"taking [4-9]\d(\.\d)? ms a call", rig.await_log("strategy_slow", strategy="slow")["detail"]
    )
    assert "it kept the engine behind" in failure_of(rig, "slow")
    rig.await_trading(strategy="coin")
    assert [entry["strategy"] for entry in rig.log("strategy_failed")] == ["slow"]
    rig.stop()
    assert_the_others_are_untouched(rig)


@pytest.mark.parametrize(
    ("mistake", "deaths", "cause"),
    [
        ("os_exit", 1, r"it ended the process: os._exit\(1\)" + PLACE),
        ("segfault", 1, "it ended the process: Segmentation fault" + PLACE),
        pytest.param("sigkill", 1, "it sent itself SIGKILL" + PLACE, marks=pytest.mark.slow),
        pytest.param("c_exit", 3, "the process ended inside it 3 times in a row", marks=pytest.mark.slow),
        pytest.param("compiled_loop", 1, "it hung in compiled code.*" + PLACE, marks=pytest.mark.slow),
        pytest.param(
            "compiled_loop_without_lock", 1, "it hung in compiled code.*" + PLACE, marks=pytest.mark.slow
        ),
    ],
)
def test_one_that_ends_the_process_is_disabled_by_the_next_start(rig, mistake, deaths, cause):
    rig.configure(GOOD | {"killer": bad(mistake)})
    for _ in range(deaths):
        rig.launch()
        assert rig.daemon.wait().status != 0
    for _ in range(2):
        rig.start()
        assert re.search(cause, failure_of(rig, "killer"))
        assert_flat(rig, "killer")
        rig.finish()
    assert_the_others_are_untouched(rig)


@pytest.mark.slow
def test_compiled_code_that_hangs_before_the_watchdogs_first_look_ends_the_process_too(rig):
    rig.configure({"killer": bad("compiled_loop")}).launch(sabotage=sabotage.never_look_at_hooks)
    assert rig.daemon.wait(25).status == -signal.SIGVTALRM


def test_one_that_would_end_the_recovery_too_is_not_called_in_it(rig):
    rig.configure(GOOD | {"killer": {"kind": f"{FILE}:DiesOnRequest"}})
    request = rig.folder / "die"
    rig.start(environment={"DIE_FILE": str(request)})
    rig.until(lambda: len(rig.rows("fills", strategy="killer")) > 3)
    request.touch()
    assert rig.daemon.wait().status == 1
    fills = rig.rows("fills")
    rig.start(environment={"DIE_FILE": str(request)})
    assert_flat(rig, "killer")
    rig.finish()
    rig.check_books()
    assert rig.rows("fills")[: len(fills)] == fills
    assert_the_others_are_untouched(rig)


def test_one_that_ends_the_process_as_it_loads_is_left_out_of_the_next_start(rig):
    rig.configure({"coin": COIN, "killer": bad("segfault", when_loading=True)}).launch()
    assert rig.daemon.wait().status == -signal.SIGSEGV
    rig.start()
    assert re.search(
        "Segmentation fault" + PLACE, rig.await_log("plugin_disabled", plugin="strategies.killer")["detail"]
    )
    rig.finish()


def test_what_it_leaves_running_keeps_no_start_stop_or_reload_from_working(rig, monkeypatch):
    monkeypatch.chdir(rig.folder)
    rig.configure({"coin": COIN} | {name: bad(name) for name in ("forks", "changes_folder")}).launch("run")
    rig.await_log("refusal", cause="forked")
    rig.await_log("fill", strategy="changes_folder")
    rig.configure({"coin": COIN, "thread": bad("leaves_a_thread")}).tell("reload")
    rig.await_log("refusal", cause="started_a_thread")
    rig.kill()
    rig.start().stop()


def test_a_slow_one_is_not_blamed_while_the_queue_gets_shorter():
    def verdicts(waiting):
        meters = {"strategies.slow": Meter()}
        judge = SlowPlugins(meters, 0)
        for second in range(1, 30):
            meters["strategies.slow"] = Meter(0.9 * second, 40 * second)
            yield judge.review(second, 0, True, waiting(second))

    assert [type(each) for each in verdicts(lambda second: second) if each][:2] == [PluginSlow, PluginStopped]
    assert not any(verdicts(lambda second: 1000 - second))


def test_a_table_that_hangs_on_real_candles_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(Guard, "patience_s", 0.3)
    config = f"[strategies.stuck]\nkind = '{FILE}:HangingTable'\n[strategies.hold]\nkind = 'hold'\n"
    files, instruments = write_inputs(tmp_path, along(np.linspace(7000, 7100, 20)))
    accounts = replay(files, config, tmp_path / "state", instruments).accounts
    assert [(each.standing, each.fills) for each in accounts] == [("failed", 0), ("trading", 1)]


def test_a_kill_from_outside_is_not_blamed_on_the_hook_that_was_running(rig):
    rig.configure({"coin": COIN, "slow": bad("slow")})
    for _ in range(2):
        rig.start(trading=False)
        rig.until(lambda: (rig.metric("tickpaper_strategy_seconds_total", strategy="slow") or 0) > 0.2)
        rig.until(lambda: (rig.state / "last_call").read_bytes().startswith(b"strategies.slow"))
        rig.kill()
    assert not rig.configure({"coin": COIN}).start().log("plugin_disabled")


def test_one_that_is_not_deterministic_leaves_the_others_proved(rig):
    rig.configure(GOOD | {"dice": bad("unseeded")}).start().await_log("fill", strategy="dice", side="sell")
    rig.stop()
    ended = rig.verify(status=1)
    assert ended.stdout.split() == ["coin:", "proved", "dice:", "differs", "learner:", "proved"]
    assert re.search(r"the run differs: \w+ of dice ", ended.stderr)


@pytest.mark.slow
def test_with_the_real_limits_a_hang_ends_within_ten_seconds_and_a_stop_is_obeyed(rig):
    rig.configure({"coin": COIN, "loops": bad("loops")}).start(trading=False)
    rig.until(lambda: (rig.state / "last_call").read_bytes()[1024:].startswith(b"strategies.loops"))
    stuck_at = time.monotonic() - 2.25  # it is marked as stuck after two seconds
    rig.stop()
    assert 7 < time.monotonic() - stuck_at < 10.5 and rig.log("strategy_failed", strategy="loops")
