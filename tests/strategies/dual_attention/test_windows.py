import numpy as np
import pytest

from tickpaper.bars import BAR_FEATURE_NAMES, required_columns
from tickpaper.training import Job
from tickpaper_strategies.dual_attention.samples import make_samples
from tickpaper_strategies.dual_attention.windows import Windows


def inputs_of(windows, bars, rows=1):
    inputs = windows.empty(rows)
    windows.fill(bars, inputs)
    return inputs


def test_a_row_depends_on_neither_later_bars_nor_those_before_the_warm_up(walk, windows):
    every_feature = [name for name in BAR_FEATURE_NAMES if set(required_columns([name])) <= {"volume"}]
    for chosen in (windows, Windows(every_feature, windows.layout, "1h")):
        samples = make_samples([walk], chosen, Job([]))
        for row in range(0, len(samples.bar), 7):
            stop = samples.bar[row] + 1
            alone = inputs_of(chosen, walk.bars[stop - chosen.warm_up : stop])
            assert samples.time_ns[row] == walk.close_ns[stop - 1]
            for single, among_all in zip(alone, samples.inputs, strict=True):
                np.testing.assert_array_equal(single[0], among_all[row])


def test_targets_are_the_returns_after_the_close(walk, windows):
    samples, closes = make_samples([walk], windows, Job([])), walk.bars["close"]
    assert samples.returns_bps.sum(axis=1) == pytest.approx(
        1e4 * np.log(closes[samples.bar + 8] / closes[samples.bar])
    )
    assert (samples.known_ns == walk.close_ns[samples.bar + 32]).all()


def test_the_price_unit_does_not_matter(walk, windows):
    cheap = walk.bars.copy()
    for column in ("open", "high", "low", "close"):
        cheap[column] *= 1e-9
    for ours, theirs in zip(inputs_of(windows, walk.bars, 50), inputs_of(windows, cheap, 50), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_chart_upside_down_gives_the_same_window_and_the_opposite_scale(walk, windows):
    chosen = Windows(["return_1", "higher_highs", "lower_lows", "relative_volume"], windows.layout, "1h")
    flipped = walk.bars.copy()
    for column, source in {"open": "open", "high": "low", "low": "high", "close": "close"}.items():
        flipped[column] = 1 / walk.bars[source]
    ours, theirs = inputs_of(chosen, walk.bars, 200), inputs_of(chosen, flipped, 200)
    np.testing.assert_allclose(ours.features, theirs.features, atol=1e-5)
    np.testing.assert_allclose(ours.segments, theirs.segments, atol=1e-5)
    np.testing.assert_allclose(ours.scale_bps, -theirs.scale_bps)


def test_a_market_that_never_moves_gives_finite_inputs(walk, windows):
    still = walk.bars.copy()
    for column in ("open", "high", "low", "close", "volume"):
        still[column] = 0.1
    inputs = inputs_of(windows, still)
    assert not inputs.features.any()
    assert np.isfinite(inputs.segments).all()
    assert 0 < inputs.scale_bps.item() < 0.1


def test_too_few_bars_are_refused(walk, windows):
    with pytest.raises(ValueError, match="need 128 bars"):
        inputs_of(windows, walk.bars[:127])
