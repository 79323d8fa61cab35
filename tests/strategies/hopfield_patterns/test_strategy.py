import json
from itertools import groupby

import numpy as np
import pytest

from support import export, instrument, replay
from tickpaper import InputError
from tickpaper.arrays import pack_state, unpack_state
from tickpaper.config.load import load_config
from tickpaper.data.candles import read_candles
from tickpaper.simulator import GeneratedMarket
from tickpaper_strategies.hopfield_patterns import HopfieldPatterns
from tickpaper_strategies.hopfield_patterns.scanner import scanner_for
from tickpaper_strategies.hopfield_patterns.study import scan_candles
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN, Template

CONFIG = '[strategies.charts]\nkind = "hopfield_patterns"\n'
HEAD, TRIANGLE = BUILT_IN["head_and_shoulders"], BUILT_IN["ascending_triangle"]
LAST_BAR = 168  # of a planted formation


@pytest.fixture
def signals(candle_file):
    """By bar. With `restart`, each bar is seen by a new instance that has only the saved state."""

    def run(closes, restart=False, **settings):
        bars = read_candles([candle_file(closes)], print)[0].bars
        params = HopfieldPatterns.Params(**settings)
        strategy, given = HopfieldPatterns(params, instrument()), {}
        for end in range(strategy.bars.warm_up, len(bars) + 1):
            given[end - 1] = strategy.on_bar(None, bars[end - strategy.bars.warm_up : end])
            if restart:
                saved = unpack_state(pack_state(strategy.state), HopfieldPatterns.State)
                strategy = HopfieldPatterns(params, instrument(), saved)
        return given, strategy

    return run


def exposures(given):
    return [exposure for exposure, _ in groupby(signal.exposure for signal in given.values())]


def test_head_and_shoulders_is_sold_once_below_its_neckline(planted, signals):
    closes = planted(HEAD, [0.001] * 60)
    given, strategy = signals(closes, patterns=("head_and_shoulders",))
    held = [bar for bar, signal in given.items() if signal.exposure]
    assert exposures(given) == [0, -1, 0] and strategy.health()["formations"] == 1
    assert closes[held[0]] < 101.5 and held[0] <= LAST_BAR and len(held) == 49
    assert given[held[0]].stop_price == pytest.approx(105.25, abs=0.02)
    assert [given[bar].expires_after_s for bar in (held[0], held[-1])] == [49 * 3600, 3600]


@pytest.mark.parametrize(
    ("after", "entry"),
    [
        ([0.4] * 8, LAST_BAR + 4),
        ([0.0] * 45 + [0.4] * 8, None),  # too late
        ([-4.0, 0.0, 6.0, 0.0], None),  # it fell through the stop first
    ],
)
def test_a_triangle_is_bought_only_on_a_timely_break(planted, signals, after, entry):
    given, _ = signals(planted(TRIANGLE, after), patterns=("ascending_triangle",))
    assert "waiting for a break of 105" in given[LAST_BAR].reason
    assert next((bar for bar, signal in given.items() if signal.exposure), None) == entry


def test_a_formation_too_low_to_pay_its_fees_is_not_traded(planted, signals):
    closes = planted(HEAD, height=0.1)
    assert exposures(signals(closes)[0]) == [0]
    assert exposures(signals(closes, min_height_bps=0)[0])[-1] == -1


def test_signals_survive_restarts_and_never_look_ahead(signals, candle_file):
    closes = 100 * np.exp(np.random.default_rng(5).normal(0, 0.005, 1500).cumsum())
    given, strategy = signals(closes, false_alarm_pct=5)
    assert {-1, 1} <= set(exposures(given))
    assert signals(closes, restart=True, false_alarm_pct=5)[0] == given
    assert signals(closes[:900], false_alarm_pct=5)[0].items() <= given.items()
    study = scan_candles(scanner_for(strategy.params), read_candles([candle_file(closes)], print)[0])
    assert len(study.formations) == strategy.health()["formations"] < study.matches


@pytest.fixture
def traded(tmp_path, candle_file):
    def run(closes, config=CONFIG):
        instruments = tmp_path / "instruments.json"
        instruments.write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
        replay(candle_file(closes * 500), config, tmp_path / "state", instruments)
        fills = [(fill["side"], float(fill["price"]) / 500) for fill in export(tmp_path / "state", "fills")]
        return fills, export(tmp_path / "state", "signals")

    return run


@pytest.mark.parametrize(("move", "gain"), [(-0.5, 5.0), (0.5, None)])
def test_the_engine_closes_at_the_target_or_the_stop_and_stays_out(planted, traded, move, gain):
    closes = planted(HEAD, [move] * 14)
    ((first, entry), (second, left)), journal = traded(closes, CONFIG + 'patterns = ["head_and_shoulders"]')
    assert (first, second) == ("sell", "buy")
    # These candles have no wicks, so each is one step, and an exit fills at the first close beyond its level.
    level = entry - gain if gain else 105.25
    assert left == pytest.approx(
        next(close for close in closes[-14:] if move * (close - level) > 0), abs=0.05
    )
    assert len(journal) == len(closes)


def test_a_users_template_is_traded(planted, traded):
    points = ((0, 3), (2, 0), (5, 2), (6, 1), (10, 6))
    own = f'patterns = []\ntemplates.hook = {{ points = {json.dumps(points)}, direction = "long" }}'
    fills, journal = traded(planted(Template(points, "long"), [0.01] * 3), CONFIG + own)
    assert [side for side, _ in fills] == ["buy"] and journal[-1]["reason"].startswith("hook over")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            'templates.x = {points = [1, 1, 1], direction = "long"}',
            "templates.x: points are all of one height",
        ),
        ('templates.x = {points = [1, nan, 2], direction = "long"}', "finite"),
        ('templates.x = {points = [1, 2], direction = "long"}', "templates.x.points"),
        ('templates.x = {points = [1, [1, 2], 2], direction = "long"}', "all heights"),
        ('templates.x = {points = [[0, 1], [2, 0], [1, 1]], direction = "long"}', "must increase"),
        ('templates.x = {points = [[0, 1], [1, 0], [999, 1]], direction = "long"}', "apart"),
        ('templates.x = {points = [1, 0, 1], direction = "long", neckline = [4]}', "from 1 to 3"),
        ("templates.x = {points = [1, 0, 1]}", "direction is missing"),
        ('templates."=x" = {points = [1, 0, 1], direction = "long"}', "letters"),
        ('templates.double_top = {points = [1, 0, 1], direction = "long"}', "choose another"),
        ('patterns = ["double_tip"]', "double_top"),
        ("patterns = []", "nothing could be found"),
        ("windows = [5]", "windows"),
        ('interval = "7m"', "no bar interval"),
    ],
)
def test_a_bad_setting_is_refused_at_load(tmp_path, line, message):
    (tmp_path / "config.toml").write_text(CONFIG + line)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "config.toml")
