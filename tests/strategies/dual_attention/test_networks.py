import numpy as np
import pytest
from msgspec import structs

torch = pytest.importorskip("torch")

from tickpaper.training import Job  # noqa: E402
from tickpaper.training.fitting import prepare_torch  # noqa: E402
from tickpaper_strategies.dual_attention.actor import Experience, fit_actor, mean_reward  # noqa: E402
from tickpaper_strategies.dual_attention.network import Forecaster, ShortTermFeatures, frequency_loss  # noqa: E402
from tickpaper_strategies.dual_attention.training import Params  # noqa: E402


def test_the_frequency_loss_is_its_formula():
    errors = np.random.default_rng(0).standard_normal((50, 8))
    waves = np.exp(-2j * np.pi * np.outer(range(8), range(8)) / 8) / np.sqrt(8)
    wanted = 0.7 * np.abs(errors @ waves).mean() + 0.3 * (errors**2).mean()
    assert frequency_loss(torch.from_numpy(errors), 0.7).item() == pytest.approx(wanted)


def test_a_bar_reaches_only_its_own_feature_and_no_earlier_step():
    extract, window = ShortTermFeatures(3), torch.randn(4, 3, 16)
    changed = window.clone()
    changed[:, 1, 8] += 5
    differs = (extract(window) != extract(changed)).any(dim=3).any(dim=0)
    assert differs[2, 1]
    assert not differs[:2].any()
    assert not differs[:, [0, 2]].any()


@pytest.mark.parametrize("attention", [True, False])
def test_both_attentions_shape_the_encoding_unless_turned_off(windows, attention):
    network = Forecaster(3, structs.replace(windows.layout, attention=attention), hidden=8)
    forecast = network(torch.randn(5, 3, 32), torch.randn(5, 4, 3))
    forecast.encoding.sum().backward()
    for weights in (forecast.feature_attention, forecast.step_attention):
        assert weights.sum(dim=1).tolist() == pytest.approx([1] * 5, abs=1e-5)
    for part in (network.over_features, network.over_steps):
        assert all(
            (weight.grad is not None and bool(weight.grad.any())) == attention for weight in part.parameters()
        )


def experience(seed, rows=3000):
    """The encoding tells of a drift of 30 bps a bar that lasts 20 bars. Half the windows are upside down."""
    random = np.random.default_rng(seed)
    drift = 0.3 * np.repeat(random.choice([-1, 1], rows // 20), 20)[:, None]
    turned = random.choice([-1, 1], (rows, 1))
    columns = (drift * turned, 100 * turned, (drift + random.standard_normal((rows, 1))) * turned)
    return Experience(*(torch.tensor(x, dtype=torch.float32) for x in columns), torch.arange(rows) < rows - 1)


@pytest.mark.parametrize(("cost_bps", "least_bps", "most_bps"), [(5, 24, 35), (50, 20, 33), (1000, 0, 0)])
def test_the_actor_takes_an_edge_only_where_holding_it_pays_the_costs(cost_bps, least_bps, most_bps):
    job = Job([], Params(cost_bps=cost_bps, epochs=15))
    prepare_torch(job)
    actor, trades = fit_actor(experience(0), experience(1), job)
    with torch.no_grad():
        assert least_bps <= mean_reward(actor, experience(2), cost_bps) <= most_bps
    assert trades == (most_bps > 0)
