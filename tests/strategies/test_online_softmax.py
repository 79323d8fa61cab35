import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from support import export, instrument, replay, write_market
from tickpaper import InputError
from tickpaper.arrays import pack_state, unpack_state
from tickpaper.simulator import GeneratedMarket
from tickpaper_strategies.online_softmax import OnlineSoftmax, softmax

ONLINE = '[strategies.online]\nkind = "online_softmax"\n'


def last_health(state):
    return json.loads(export(state, "health")[-1]["figures"])


class Learner:
    """The strategy, on a market that is nothing but a vector and a mid."""

    def __init__(self, **params):
        self.strategy, self.time_ns = OnlineSoftmax(OnlineSoftmax.Params(**params), instrument()), 0

    def see(self, mid, first_feature=0.0, after_ms=100):
        self.time_ns += after_ms * 10**6
        vector = np.eye(13)[0] * first_feature
        return self.strategy.on_book(
            SimpleNamespace(warm=True, normalised=vector, time_ns=self.time_ns, mid=mid)
        )

    @property
    def labels(self):
        return np.round(self.strategy.state.learner[0]["card"]["class_counts"]).tolist()


def test_each_step_equals_torchs_adam():
    torch = pytest.importorskip("torch")
    draw, layer = np.random.default_rng(0), torch.nn.Linear(12, 3, dtype=torch.float64)
    torch.nn.init.zeros_(layer.weight), torch.nn.init.zeros_(layer.bias)
    adam = torch.optim.Adam(
        [{"params": [layer.weight], "weight_decay": 1e-4}, {"params": [layer.bias]}], lr=0.001
    )
    model = Learner().strategy.state.learner[0]["model"]
    for vector, label in zip(draw.normal(size=(500, 13)), draw.integers(3, size=500), strict=True):
        softmax.learn(model, vector, label)
        adam.zero_grad()
        torch.nn.functional.cross_entropy(layer(torch.tensor(vector[:12])), torch.tensor(label)).backward()
        adam.step()
        np.testing.assert_allclose(model["weights"][:, :12], layer.weight.detach(), rtol=1e-9, atol=1e-13)
        np.testing.assert_allclose(
            model["weights"][:, softmax.BIAS], layer.bias.detach(), rtol=1e-9, atol=1e-13
        )


def test_labelling_by_ticks_follows_the_fixed_threshold():
    learner = Learner(lookahead_ticks=2, threshold_bps=5)
    for mid in (100, 100, 100.06, 100.04, 100.12, 99.9):  # moves of +6, +4, +6 and -14 bps
        learner.see(mid)
    assert learner.labels == [1, 1, 2]


def test_labelling_by_time_uses_the_mid_that_stood_at_the_horizon_and_at_least_a_tick():
    for mid_at_horizon, labels in ((100.1, [0, 0, 1]), (100.05, [0, 1, 0])):
        learner = Learner()
        learner.see(100.0)
        learner.see(mid_at_horizon, after_ms=990)
        learner.see(90.0, after_ms=20)
        assert learner.labels == labels


def test_a_third_of_moves_are_labelled_hold():
    learner = Learner()
    for mid in 1e5 + np.random.default_rng(0).normal(0, 20, 8000).cumsum():
        learner.see(mid)
    assert learner.labels[softmax.HOLD] / sum(learner.labels) == pytest.approx(1 / 3, abs=0.02)


def test_labels_that_span_a_gap_are_dropped():
    learner = Learner()
    for _ in range(5):
        learner.see(100.0)
    learner.strategy.on_gap()
    learner.see(200.0, after_ms=60_000)
    assert learner.labels == [0, 0, 0]


def test_a_prediction_is_scored_as_it_was_made_before_any_learning():
    learner = Learner(lookahead_ticks=10, learning_rate=1.0)
    for tick in range(20):  # the ten that get labels were all predicted by the untrained model
        learner.see(100.0 + tick, 1.0)
    assert learner.strategy.health()["log_loss"] == pytest.approx(math.log(3))


def test_no_signal_comes_before_25_updates():
    learner = Learner(lookahead_ticks=1, learning_rate=0.5)
    signals = [learner.see(100.0 + tick, 1.0) for tick in range(30)]
    assert [signal is not None for signal in signals] == [False] * 25 + [True] * 5


@pytest.mark.parametrize("edge_bps", [0, 3])
def test_it_finds_a_planted_edge_and_none_in_a_random_walk(tmp_path, edge_bps):
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=7, edge_bps=edge_bps), 600)
    config = (
        ONLINE + 'broker.taker_fee_bps = 0\n[strategies.patient]\nkind = "online_softmax"\nmin_edge_bps = 11'
    )
    online, patient = replay(tape, config, tmp_path / "state", instruments).accounts
    health = last_health(tmp_path / "state")
    assert patient.fills == 0
    if edge_bps:
        assert health["log_loss"] < health["prior_log_loss"] - 0.15
        assert health["edge_bps"] == pytest.approx(edge_bps, rel=0.3)
        assert online.net_pnl > 50
    else:
        assert health["log_loss"] > health["prior_log_loss"] - 0.005


@pytest.mark.parametrize("coin", ["btc", "eth"])
def test_on_real_tapes_it_beats_the_class_prior_and_trades(shared_data, tmp_path, coin):
    tapes = shared_data / "tapes"
    tape = tapes / f"binance-{coin}usdt-2024-08-08.tape.gz"
    (account,) = replay(tape, ONLINE, tmp_path / "state", tapes / "instruments-other-venues.json").accounts
    health = last_health(tmp_path / "state")
    assert health["log_loss"] < health["prior_log_loss"]
    assert account.fills > 10


@pytest.mark.parametrize("name", ["learner", "samples"])
@pytest.mark.parametrize("change", [lambda fields: fields[::-1], lambda fields: fields[:-1]])
def test_saved_arrays_of_another_layout_are_refused(name, change):
    params = OnlineSoftmax.Params()
    state = unpack_state(pack_state(Learner().strategy.state), OnlineSoftmax.State)
    assert OnlineSoftmax(params, instrument(), state).state is state

    array = getattr(state, name)
    setattr(state, name, np.zeros(len(array), change(array.dtype.descr)))
    with pytest.raises(InputError, match="another layout"):
        OnlineSoftmax(params, instrument(), state)
