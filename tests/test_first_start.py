"""A start with nothing compiled, and nowhere to keep what is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from own_models import OFFLINE
from retraining.markets import write_candles
from support import export

ROOT = Path(__file__).parents[1]
NOTING_KERNELS = """
import atexit, sys
from numba.core import event
import tickpaper.cli, tickpaper.compiling

tickpaper.compiling.SAY_EVERY_S = 1e-9
event.register("numba:compile", compiled := event.RecordingListener())
atexit.register(lambda: print(*{each.data["dispatcher"].py_func.__name__ for _, each in compiled.buffer}))
tickpaper.cli.main()
"""


def test_a_candle_replay_needs_no_cache_says_that_it_compiles_and_compiles_no_book(tmp_path):
    """Permissions do not stop root, so a file stands wherever numba would make a folder."""
    source = shutil.copytree(
        ROOT / "daemon", tmp_path / "source", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in source.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), "/dev/null")
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [source, ROOT / "strategies"]))
    candles, contracts = write_candles(tmp_path, [0] * 48)
    (tmp_path / "config.toml").write_text(OFFLINE + "[strategies.hold]\nkind = 'hold'")
    command = [sys.executable, "-c", NOTING_KERNELS, "replay", candles, "--instruments", contracts]
    done = subprocess.run(
        [*command, "--state-dir", "state"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and export(tmp_path / "state", "fills"), done.stderr
    assert "Compiling market." in done.stderr and done.stderr.count("No cache folder is writable") == 1
    compiled = set(done.stdout.splitlines()[-1].split())
    assert "first_notable_step" in compiled
    assert compiled.isdisjoint({"process_book", "process_trades", "_level_changes", "_follow"})


@pytest.mark.slow
def test_the_demo_runs_where_only_its_state_folder_is_writable(tmp_path):
    """As under `docker run --read-only`, by mounts that only this process sees."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = """
        mount --bind "$1" "$1"
        for place in / /tmp /var/tmp "$2"
        do mount -o remount,bind,ro "$(findmnt -no TARGET -T "$place")"
        done
        cd /
        exec "$0" -m tickpaper demo --seconds 5 --listen 127.0.0.1:0 --state-dir "$1" 2>&1
    """
    (state := tmp_path / "state").mkdir()
    command = ["unshare", "-rm", "sh", "-ec", script, sys.executable, state, ROOT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and export(state, "fills"), done.stdout[-3000:]
    assert 0 < done.stdout.index("Status page: http://") < done.stdout.index("No cache folder is writable")
