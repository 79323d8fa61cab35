import json

import pytest

from support import tickpaper, write_market
from tickpaper.simulator import GeneratedMarket

CONFIG = """
[broker]
taker_fee_bps = 0.1
[strategies."=1+1 <b>"]
kind = "moody.py:Moody"
[strategies.other]
kind = "hold"
"""

MOODY = '''
import os, signal, time
from pathlib import Path

import tickpaper
from tickpaper_strategies.controls import Imbalance


class Moody(Imbalance):
    """With a `mood`, it raises, kills its process, or waits for as long as the file `wait` exists."""

    class Params(Imbalance.Params, frozen=True):
        mood: str = "fine"
        folder: str = "FOLDER"

    started = False

    def on_book(self, market):
        if not self.started:
            self.started, mood, folder = True, self.params.mood, Path(self.params.folder)
            if mood == "raise":
                raise ValueError("no luck")
            if mood == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            while mood == "wait" and (folder / "wait").exists():
                (folder / f"{os.getpid()}.waiting").touch()
                time.sleep(0.05)
        return super().on_book(market)
'''


class Project:
    def __init__(self, folder):
        self.folder = folder
        market = GeneratedMarket(["BTCUSDT"], seed=2, edge_bps=1.5)
        self.tape, self.instruments = write_market(folder, market, 160)
        self.config = folder / "config.toml"
        self.config.write_text(CONFIG)
        (folder / "moody.py").write_text(MOODY.replace("FOLDER", str(folder)))

    def arguments(self, output, *vary):
        files = [self.tape, "-c", self.config, "--instruments", self.instruments, "-o", output]
        return ["sweep", *files, "--strategy", "=1+1 <b>", *(f"--vary={axis}" for axis in vary)]

    def sweep(self, output, *vary, options=()):
        result = tickpaper(*self.arguments(output, *vary), "--json", *options)
        return json.loads(result.stdout), result.stderr


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))
