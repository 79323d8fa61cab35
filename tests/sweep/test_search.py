import numpy as np
import pytest
from pytest import approx

from tickpaper.errors import InputError
from tickpaper.sweep.ranking import _deflated, deflated_sharpe
from tickpaper.sweep.search import combinations, read_axes
from tickpaper.sweep.variants import in_one_engine, make_variants

CONFIG = """
[broker]
latency_ms = 100
[strategies.a]
kind = "imbalance"
broker = { latency_ms = 7 }
[strategies."b.c"]
kind = "random"
"""


@pytest.fixture
def variants(tmp_path):
    def make(*vary, chosen=(), train=None):
        (tmp_path / "config.toml").write_text(CONFIG)
        return make_variants(tmp_path / "config.toml", chosen, combinations(read_axes(vary), None, 0), train)

    return make


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 2.5,true", [1, 2.5, True]),
        ("estimate, pessimistic,", ["estimate", "pessimistic"]),
        ('[],["a","b"]', [[], ["a", "b"]]),
        ("../old.onnx,3", ["../old.onnx", 3]),
    ],
)
def test_values(text, values):
    assert read_axes([f"x.y = {text}"]) == {("x", "y"): values}


def test_random_draws_are_seeded_distinct_and_within_their_ranges():
    axes = read_axes(["whole=1..3", "real=0.0..1.0", "rate=log:1e-6..1.0"])
    drawn = combinations(axes, 400, 1)
    assert combinations(axes, 10, 1) == drawn[:10] != combinations(axes, 10, 2)
    whole, real, rate = np.array([list(one.values()) for one in drawn]).T
    assert set(whole) == {1, 2, 3}
    assert (real.mean(), np.log10(rate).mean()) == approx((0.5, -3), rel=0.1)
    assert len(combinations(read_axes(["x=1,2"]), 50, 0)) == 2


def test_a_shared_key_reaches_a_strategy_that_overrides_it(variants):
    made, _ = variants("broker.latency_ms=1,2")
    found = [(variant.strategy, variant.settings.broker.latency_ms) for variant in made]
    assert found == [("a", 1), ("a", 2), ("b.c", 1), ("b.c", 2)]
    assert len(in_one_engine(made, None, {}).settings.strategies) == 4


def test_keys_choose_their_strategy_and_equal_settings_run_once(variants):
    made, refused = variants('strategies."b.c".every_s=5,5.0,-1,9')
    assert [variant.values for variant in made] == [{"every_s": 5}, {"every_s": 9}]
    assert [failure.values for failure in refused] == [{"every_s": -1}]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["broker.latency=1,2"], "did you mean latency_ms"),
        (["strategies.z.seed=1"], r"there is no \[strategies.z\]"),
        (["strategies.a=1"], "names no key"),
        (["seed"], "has no values"),
        (["a b=1"], "not a config key"),
        (["seed=1..9"], "needs --random"),
        (["seed=9..1"], "from low to high"),
        (["seed=1", "seed=2"], "twice"),
        (["train.epochs=1"], "needs --train"),
        ([f"k{n}=1,2,3,4" for n in range(30)], "the limit is 10,000"),
    ],
)
def test_mistakes_are_named(variants, vary, message):
    with pytest.raises(InputError, match=message):
        variants(*vary)


def test_only_a_model_can_be_trained(variants):
    with pytest.raises(InputError, match="takes no model"):
        variants(train="mlp")


def test_the_deflated_sharpe_ratio_of_the_papers_example():
    """An annual ratio of 2.5 over 1,250 days, after 100 trials whose ratios have a variance of a half."""
    assert deflated_sharpe(2.5 / 250**0.5, 1250, -3, 10, 100, 0.5 / 250) == approx(0.9004, abs=1e-4)


def test_the_best_of_many_lucky_variants_is_deflated_to_a_coin_toss():
    searches = np.random.default_rng(0).normal(size=(100, 50, 192))
    best = [search[search.sum(axis=1).argmax()] for search in searches]
    assert np.mean([_deflated(pnl, 1) for pnl in best]) > 0.95
    assert np.mean([_deflated(pnl, 50) for pnl in best]) == approx(0.5, abs=0.06)
