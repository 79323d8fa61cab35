import numpy as np
import pytest
from scipy.special import softmax

from tickpaper.serving import load_model
from tickpaper_strategies.hopfield_patterns import synthetic
from tickpaper_strategies.hopfield_patterns.scanner import STARTER, Scanner
from tickpaper_strategies.hopfield_patterns.study import outcome
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN, Template

TEMPLATES = list(BUILT_IN.values())
OWN = (("staircase", Template((0, 2, 1, 3, 2, 4), "long")),)


@pytest.fixture(scope="module")
def model():
    return load_model(STARTER)


@pytest.mark.parametrize(
    ("count", "distortion", "least"),
    [
        (6, synthetic.NORMAL, 0.96),
        (6, synthetic.NOISY_SIX, 0.913),
        (11, synthetic.NORMAL, 0.826),
        (11, synthetic.NOISY_ELEVEN, 0.93),
    ],
)
def test_the_starter_beats_the_papers_best_network(model, count, distortion, least):
    windows, labels = synthetic.samples(TEMPLATES[:count], distortion, 400, np.random.default_rng(11))
    scores = model.run_rows(synthetic.unit_rows(windows))[0][:, :count]
    assert (scores.argmax(axis=1) == labels).mean() > least


def test_the_starter_is_a_softmax_over_pearson_correlations(model):
    windows = synthetic.samples(TEMPLATES, synthetic.NOISY_ELEVEN, 2, np.random.default_rng(12))[0]
    memory = np.concatenate([synthetic.exemplars(template)[1] for template in TEMPLATES])
    pearson = np.corrcoef(windows, memory)[:22, 22:].reshape(22, 11, -1)
    scores, correlations = model.run(synthetic.unit_rows(windows))
    assert np.allclose(correlations, pearson.max(axis=2), atol=5e-4)
    assert np.allclose(softmax(scores, axis=1), softmax(100 * pearson, axis=(1, 2)).sum(axis=2), atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"own": OWN},
        {"own": OWN, "patterns": ()},
        {"patterns": ("double_top",)},
        {"windows": (20, 60)},
        {"false_alarm_pct": 5},
    ],
)
def test_the_whole_scan_keeps_its_rate_of_false_alarms(model, settings):
    scanner = Scanner(model, **settings)
    walks = 1000 + np.random.default_rng(13).normal(size=(20_000, scanner.span)).cumsum(axis=1)
    wanted = settings.get("false_alarm_pct", 1) / 100
    assert 0.5 * wanted < len(scanner.scan(walks)) / len(walks) < 2 * wanted


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(("length", "price"), [(25, 1e-7), (49, 100), (97, 1e6)])
def test_each_pattern_is_found_at_any_length_and_price(model, name, length, price):
    shape = np.interp(np.linspace(0, 48, length), BUILT_IN[name].times, BUILT_IN[name].heights)
    lead_in = shape[0] + np.random.default_rng(14).normal(0, 0.5, 97 - length)
    match = Scanner(model).scan(price * (1 + 0.002 * np.concatenate([lead_in, shape]))[None])[0]
    assert (match.pattern, match.length) == (name, length)


def test_flat_and_straight_prices_match_nothing(model):
    closes = np.stack([np.full(97, 0.1), np.linspace(100, 110, 97), np.linspace(110, 100, 97)])
    assert Scanner(model).scan(closes) == {}


def test_the_interval_covers_the_truth_when_returns_move_together():
    random, blocks = np.random.default_rng(15), np.arange(60) // 4
    found = [
        outcome(random.normal(size=15)[blocks] + 0.1 * random.normal(size=60), blocks) for _ in range(1000)
    ]
    assert np.mean([abs(each.mean_bps) <= each.margin_bps for each in found]) == pytest.approx(
        0.95, abs=0.025
    )
