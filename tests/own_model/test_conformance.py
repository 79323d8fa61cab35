import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import ClassVar

import pytest

import tickpaper
from support import tickpaper as run
from tickpaper import BarNeed, Signal
from tickpaper.conformance import check

RAISES = "class Raises(tickpaper.Strategy):\n    def on_gap(self): raise KeyError"
BUILT_INS = [
    entry.name
    for group in ("tickpaper.strategies", "tickpaper.gates")
    for entry in entry_points(group=group)
    if entry.dist.name == "tickpaper"
]


@pytest.mark.parametrize("kind", BUILT_INS)
def test_every_built_in_conforms(kind):
    found = check(kind)
    assert found.failures == {} and found.answers


class ReadsTheClock(tickpaper.Strategy):
    def on_book(self, market):
        return Signal(1, time.time_ns() % 1000 / 1000)


class ReadsAFile(tickpaper.Strategy):
    bars = BarNeed("1h", 5)

    def on_bar(self, market, bars):
        return Signal(len(Path(__file__).read_bytes()) % 2)


class Forgets(tickpaper.Strategy):
    count = 0

    def on_book(self, market):
        self.count += 1
        return Signal(self.count // 100 % 2)


class ForgetfulGate(tickpaper.Gate):
    bars, highest = BarNeed("15m", 2), 0.0

    def on_bar(self, market, bars):
        self.highest = max(self.highest, bars["close"][-1])

    def verdict(self):
        return 0.5, f"the high is {self.highest}"


class CannotBeSaved(tickpaper.Strategy):
    class State(tickpaper.State):
        model: object = None

    def on_book(self, market):
        self.state.model = self.on_book


class MixesSymbols(tickpaper.Strategy):
    latest: ClassVar = {}

    def setup(self):
        self.latest.clear()

    def on_book(self, market):
        self.latest[market.symbol] = market.mid
        return Signal(len(self.latest) / 2)


class Raises(tickpaper.Strategy):
    def on_gap(self):
        raise KeyError("lost")


class OutOfRange(tickpaper.Strategy):
    def on_book(self, market):
        return Signal(2)


class Misspelt(tickpaper.Strategy):
    def on_book(self, market):
        return Signal(1)

    def on_trade(self, market, trades):
        return Signal(0)


class HasNoBars(Misspelt):
    on_trade = None

    def on_bar(self, market, bars):
        return Signal(0)


class HasNoPeriod(Misspelt):
    on_trade = None

    def on_timer(self, market):
        return Signal(0)


class Silent(tickpaper.Strategy):
    def on_book(self, market):
        return None


class ForgetfulQuoter(tickpaper.Strategy):
    every_s, count = 1.0, 0

    def on_timer(self, market):
        self.count += 1
        return tickpaper.Quotes(bids=((market.bid, 1 + self.count % 50) for _ in range(1)))


class ForgetfulPortfolio(tickpaper.Portfolio):
    bars, count = BarNeed("1h", 2), 0

    def on_bars(self, bars):
        self.count += 1
        return dict.fromkeys(bars, self.count % 50 / 50)


@pytest.mark.parametrize(
    ("plugin", "failed", "message"),
    [
        (ReadsTheClock, "deterministic", "use no clock"),
        (ReadsAFile, "no look-ahead", "test_conformance.py"),
        (Forgets, "save and restore", "keep all that changes in State"),
        (ForgetfulGate, "save and restore", "the high is"),
        (CannotBeSaved, "save and restore", "cannot be saved"),
        (MixesSymbols, "symbols apart", "class variable"),
        (Raises, "runs", "KeyError"),
        (OutOfRange, "runs", "out of range"),
        (Misspelt, "hooks", "on_trades"),
        (HasNoBars, "hooks", "on_bar needs `bars`"),
        (HasNoPeriod, "hooks", "on_timer needs `every_s`"),
        (Silent, "answers", "no signal"),
        (ForgetfulQuoter, "save and restore", "Quotes"),
        (ForgetfulPortfolio, "save and restore", "keep all that changes in State"),
    ],
)
def test_each_broken_promise_is_caught(plugin, failed, message):
    found = check(plugin)
    assert not found and next(iter(found.failures)) == failed and message in found.failures[failed]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"bars": "1h"}, 'write bars = tickpaper.BarNeed("1h", 100)'),
        ({"bars": (BarNeed("1h", 5), BarNeed("1h", 9))}, "more than once"),
        ({"bars": BarNeed("1h", 5.5)}, "5.5 bars of warm-up"),
        ({"bars": BarNeed("1h", 5, "open_interest")}, 'write ("open_interest",)'),
        ({"Params": {"window": 5}}, "class Params(tickpaper.Params)"),
        ({"State": type("State", (), {})}, "class State(tickpaper.State)"),
        ({"trained_on": "2024"}, "two times"),
        ({"every_s": 0, "on_timer": print}, "give seconds"),
    ],
)
def test_a_mistaken_declaration_is_named_as_the_config_loads(declared, message):
    with pytest.raises(tickpaper.InputError) as raised:
        check(type("Mistaken", (Silent,), declared))
    assert message in str(raised.value)


def test_the_command_fails_for_a_config_with_one_bad_plug_in(tmp_path):
    (tmp_path / "bad.py").write_text(f"import tickpaper\n{RAISES}")
    config = '[strategies.good]\nkind = "hold"\n[strategies.bad]\nkind = "bad.py:Raises"'
    (tmp_path / "config.toml").write_text(config)
    result = run("conform", check=False, cwd=tmp_path)
    assert result.returncode == 1
    assert "strategies.good conforms" in result.stdout and "strategies.bad fails `runs`" in result.stdout
