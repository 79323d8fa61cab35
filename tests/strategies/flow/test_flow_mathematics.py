import numpy as np
import pytest
from scipy import linalg, stats

torch = pytest.importorskip("torch")

from tickpaper_strategies.flow.fields import Field, ResidualField, TanhField  # noqa: E402
from tickpaper_strategies.flow.flow import Flow, Solver  # noqa: E402
from tickpaper_strategies.flow.gaussian import Gaussian, volatility_divisors  # noqa: E402
from tickpaper_strategies.flow.networks import JointDensity  # noqa: E402
from tickpaper_strategies.flow.params import FlowParams  # noqa: E402

MATRIX = np.array([[0.5, -0.7], [0.2, 0.3]])


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


class LinearField(Field):
    def forward(self, t, z, context):
        return z @ torch.tensor(MATRIX).T

    def with_trace(self, t, z, context):
        return self(t, z, context), torch.full_like(z[..., :1], np.trace(MATRIX))


def stirred(module):
    """A new field is zero everywhere, which would pass every test."""
    for parameter in module.parameters():
        parameter.data += 0.25 * torch.randn_like(parameter)
    return module.double()


def random_flow(kind, dimensions, degrees=None):
    field = TanhField(dimensions, 8) if kind == "tanh" else ResidualField(dimensions, 8, 2)
    return stirred(Flow(field, degrees))


def points(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@pytest.mark.parametrize("degrees", [None, 5.0])
@pytest.mark.parametrize(
    ("how", "within"),
    [(Solver(tolerance=1e-9), 1e-6), (Solver("rk4", 8), 1e-4), (Solver("euler", 400), 0.02), (8, 1e-4)],
)
def test_a_linear_field_gives_the_known_density(how, within, degrees):
    flow, x, carried = Flow(LinearField(), degrees), points(20, 2), linalg.expm(MATRIX)
    flow.how, shape = how, carried @ carried.T
    law = stats.multivariate_t(shape=shape, df=degrees) if degrees else stats.multivariate_normal(cov=shape)
    assert flow.log_density(x).numpy() == pytest.approx(law.logpdf(x), abs=within)


@pytest.mark.parametrize("kind", ["tanh", "residual"])
@pytest.mark.parametrize(("dimensions", "count"), [(1, 400), (2, 60)])
@torch.no_grad()
def test_densities_integrate_to_one(kind, dimensions, count):
    flow, axis = random_flow(kind, dimensions), torch.linspace(-7, 7, count, dtype=torch.float64)
    flow.how, grid = 4, torch.cartesian_prod(*[axis] * dimensions).reshape(-1, dimensions)
    density = flow.log_density(grid).exp()
    assert (density - flow.base_log_density(grid).exp()).abs().max() > 0.02
    assert float(density.sum() * (axis[1] - axis[0]) ** dimensions) == pytest.approx(1, abs=0.005)


@torch.no_grad()
def test_scaling_by_volatility_keeps_the_density_whole():
    random = np.random.default_rng(0)
    log_volatility = random.normal(-1, 0.2, 500)
    features = np.column_stack([random.normal(size=500) * np.exp(log_volatility), log_volatility])
    start = Gaussian.fit(features, volatility_divisors(["return_1", "log_volatility"]))
    network = JointDensity(start, FlowParams(hidden=8, base="normal")).double()
    returns, levels = torch.linspace(-4, 4, 120).double(), torch.linspace(-2.6, 0.6, 50).double()
    network.flow.how, grid = 4, torch.cartesian_prod(returns, levels)
    assert network(grid).numpy() == pytest.approx(start.log_density(grid.numpy()), rel=1e-4, abs=1e-4)
    cell = (returns[1] - returns[0]) * (levels[1] - levels[0])
    assert float(stirred(network)(grid).exp().sum() * cell) == pytest.approx(1, abs=0.005)


def test_the_gaussian_is_scipys():
    rows = np.random.default_rng(0).normal(size=(200, 3)) @ np.triu(np.ones((3, 3)))
    wanted = stats.multivariate_normal(rows.mean(0), np.cov(rows.T, bias=True)).logpdf(rows)
    assert Gaussian.fit(rows).log_density(rows) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("kind", ["tanh", "residual"])
def test_the_trace_is_autograds(kind):
    field, t, context = random_flow(kind, 5).field, torch.tensor(0.3).double(), points(8)
    for z in points(4, 5):
        jacobian = torch.autograd.functional.jacobian(lambda z: field(t, z, context), z)
        velocity, trace = field.with_trace(t, z, context)
        assert torch.allclose(velocity, field(t, z, context))
        assert trace.item() == pytest.approx(jacobian.trace().item(), abs=1e-9)


@torch.no_grad()
def test_hutchinsons_estimate_is_noisy_and_unbiased():
    flow, x = random_flow("tanh", 4), points(1, 4)
    exact = flow.log_density(x).item()
    flow.how = Solver("rk4", 4, estimates_trace=True)
    estimates = flow.log_density(x.expand(4000, 4))
    assert estimates.std() > 0.05
    assert estimates.mean().item() == pytest.approx(exact, abs=4 * estimates.std().item() / 4000**0.5)


@torch.no_grad()
def test_penalties_are_paid_along_the_path():
    flow, x, times = Flow(LinearField(), None), np.array([1.0, -2.0]), np.linspace(0, 1, 201)
    speeds = [np.sum((MATRIX @ linalg.expm(-MATRIX * t) @ x) ** 2) for t in times]
    rows = torch.tensor(x).expand(4000, 2)
    plain = flow.log_density(rows[:1]).item()
    flow.how = Solver("rk4", 8, kinetic_weight=1)
    assert plain - flow.log_density(rows[:1]).item() == pytest.approx(np.trapezoid(speeds, times), rel=1e-3)
    flow.how = Solver("rk4", 1, jacobian_weight=1)
    assert plain - flow.log_density(rows).mean().item() == pytest.approx((MATRIX**2).sum(), rel=0.05)


@pytest.mark.parametrize("how", [Solver(), 8])
@torch.no_grad()
def test_decoding_undoes_encoding(how):
    flow, x, context = random_flow("tanh", 3), points(10, 3), points(10, 8)
    flow.how = how
    z = flow.encode(x, context)[0]
    assert (z - x).abs().max() > 0.1
    assert torch.allclose(flow.decode(z, context), x, atol=1e-4)


@pytest.mark.parametrize("estimated", [False, True])
def test_adjoint_gradients_equal_direct_ones(estimated):
    flow, x, context = random_flow("tanh", 3), points(6, 3), points(6, 8).requires_grad_()

    def gradients(adjoint):
        torch.manual_seed(1)
        flow.how = Solver("rk4", 12, 1e-6, adjoint, estimated, 0.1, 0.1 * estimated)
        found = torch.autograd.grad(flow.log_density(x, 2 * context).sum(), [*flow.parameters(), context])
        assert all(part.abs().max() > 0.01 for part in found)
        return torch.cat([part.flatten() for part in found])

    assert torch.allclose(gradients(True), gradients(False), atol=1e-4)
