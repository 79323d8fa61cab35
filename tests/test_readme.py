"""A newcomer's way to a verdict, with the files and commands that the README and the first guide print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from own_models import OFFLINE
from tickpaper.simulator import GeneratedMarket, serve_in_thread

ROOT = Path(__file__).parents[1]


def blocks(page, heading):
    section = (ROOT / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', section, re.M | re.S)


def follow(steps, folder, feed):
    """Saves each named file, with `feed` in place of Bybit, and returns what the commands printed."""
    path, printed = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", ""
    for language, name, text in steps:
        if name:
            (folder / name).write_text(feed + text if language == "toml" else text)
        elif language == "sh":
            done = subprocess.run(
                ["sh", "-ec", text], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True
            )
            assert done.returncode == 0, done.stderr.decode()
            printed += done.stdout.decode()
    return printed


def test_the_readme_prints_the_verdict_that_its_commands_give(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = blocks("README.md", "From a strategy to a verdict")
    (shown,) = (text for language, _, text in steps if language == "text")
    assert shown in follow(steps, tmp_path, OFFLINE)
    assert "on_trends" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_same_strategy_gets_a_verdict_on_downloaded_candles(tmp_path):
    strategy = blocks("README.md", "From a strategy to a verdict")[0]
    steps = blocks("docs/getting-started.md", "3. Test a strategy on past candles")
    with serve_in_thread(GeneratedMarket(["BTCUSDT"])) as exchange:
        feed = f'[feed]\nws_url = "{exchange.ws_url}"\nrest_url = "{exchange.rest_url}"\n'
        printed = follow([strategy, *steps], tmp_path, feed)
    # The simulator's past is a random walk.
    assert re.search(r"^trend +(no edge|too little data)", printed, re.M)


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert {page for page in pages if f"]({page})" not in index} == {"README.md"}
