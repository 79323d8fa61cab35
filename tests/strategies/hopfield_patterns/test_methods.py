"""The paper's parts, each against a plain formula or a slow version of itself."""

from itertools import pairwise

import numpy as np
import pytest

from tickpaper_strategies.hopfield_patterns import baselines, lahn, synthetic
from tickpaper_strategies.hopfield_patterns import representations as shapes
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN

TEMPLATES = list(BUILT_IN.values())
IDEALS = synthetic.ideal_windows(TEMPLATES)


def test_important_points_are_the_furthest_from_the_line_so_far():
    walks = np.random.default_rng(1).normal(size=(50, 49)).cumsum(axis=1)
    for walk, found in zip(walks, shapes.important_points(walks, 7), strict=True):
        chosen = [0, 48]
        while len(chosen) < 7:
            chosen = sorted([*chosen, np.abs(np.interp(range(49), chosen, walk[chosen]) - walk).argmax()])
        assert found.tolist() == chosen


def test_a_flat_window_still_has_distinct_points():
    assert len(set(shapes.important_points(np.zeros((1, 49)), 7)[0])) == 7


def test_the_grid_has_the_papers_weights():
    grid = shapes.template_grid(np.array([[0.0, 3, 6, 1, 2, 5, 4]])).reshape(7, 7)
    for column, p in zip(grid, [1, 4, 7, 2, 3, 6, 5], strict=True):
        step = 2 * 7 / ((7 - p) * (7 - p + 1) + (p - 1) * p)
        assert column == pytest.approx([1 - abs(p - j) * step for j in range(1, 8)])


def test_only_timed_pip_sees_a_warp():
    heights = TEMPLATES[0].heights
    windows = synthetic.outlines(np.array([[0, 8, 16, 24, 32, 40, 48], [0, 6, 14, 20, 30, 42, 48]]), heights)
    assert np.allclose(shapes.scaling_pip(windows)[:, ::4], heights)
    assert np.allclose(shapes.timed_pip(windows), windows[:, ::2])


def test_dtw_follows_its_recurrence():
    windows = np.random.default_rng(2).normal(size=(2, 20))
    for window, found in zip(windows, baselines.dtw(windows, IDEALS[:3]), strict=True):
        for ideal, distance in zip(IDEALS, found, strict=False):
            cost = np.full((21, 50), np.inf)
            cost[0, 0] = 0
            for i, j in np.ndindex(20, 49):
                cost[i + 1, j + 1] = abs(window[i] - ideal[j]) + min(
                    cost[i, j], cost[i, j + 1], cost[i + 1, j]
                )
            assert distance == pytest.approx(cost[-1, -1])


def test_pip_distance_weighs_height_and_time_equally():
    template = TEMPLATES[0]
    moved = template.times + np.array([0, 0, 0, 2, 0, 0, 0])
    window = synthetic.outlines(moved[None], template.heights + 0.1)
    found = baselines.pip_distance(window, template.times[None], template.heights[None])
    assert found[0, 0] == pytest.approx(0.5 * 0.1 + 0.5 * 2 / 48 / 6**0.5)


def test_the_generator_keeps_order_and_adds_the_stated_noise():
    random = np.random.default_rng(3)
    times = synthetic.warped_times(TEMPLATES[0], 1.0, 2000, random)
    assert all((later > earlier).all() for earlier, later in pairwise(times.T))
    assert set(times[:, 0]) == {0} and set(times[:, -1]) == {48} and set(times[:, 1]) == set(range(1, 16))
    noise = synthetic.samples(TEMPLATES[:1], synthetic.Distortion(0, 0.2), 2000, random)[0] - IDEALS[0]
    assert (noise != 0).mean() == pytest.approx(0.7, abs=0.01)
    assert noise[noise != 0].std() == pytest.approx(0.2, abs=0.005)


def test_stored_patterns_are_fixed_points_and_the_check_says_which_attract():
    network = lahn.store(shapes.scaling_pip(IDEALS[:6]), 5.9, 1.5)

    def pull(states):
        return (np.tanh(5.9 * states) @ network.weights.T + network.bias) / 1.5 - states

    assert np.abs(pull(network.stored)).max() < 1e-3
    states = network.stored + 1e-3 * np.random.default_rng(4).normal(size=network.stored.shape)
    for _ in range(3000):
        states = states + 0.1 * pull(states)
    returned = np.abs(states - network.stored).max(axis=1) < 0.01
    checks = lahn.stability(network)
    assert 0 < returned.sum() < 6
    assert (checks.exact < 0).tolist() == returned.tolist()
    assert returned[checks.halved < 0].all()
