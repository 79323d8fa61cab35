import numpy as np
import pandas as pd
import pytest

from support import tickpaper
from tickpaper import FEATURE_NAMES
from tickpaper.market import normaliser


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_features_equal_those_of_a_separate_implementation(shared_data, tmp_path, suffix):
    output = tmp_path / f"features.{suffix}"
    tickpaper("features", shared_data / "tapes/binance-btcusdt-2024-08-08.tape.gz", "-o", output)
    found = getattr(pd, f"read_{suffix}")(output)
    expected = pd.read_csv(shared_data / "tapes/binance-btcusdt-2024-08-08.features.csv.gz")
    assert list(found.columns) == list(expected.columns)
    assert found["time_ns"].tolist() == expected["time_ns"].tolist()
    numbers = ["mid", *FEATURE_NAMES]
    np.testing.assert_allclose(found[numbers], expected[numbers], rtol=1e-5, atol=1e-9)


def scores(rows):
    state, out = np.zeros(1, normaliser.NORMALISER)[0], np.zeros_like(rows)
    for row, scored in zip(rows, out, strict=True):
        normaliser.normalise(state, row, scored)
    return out


def test_the_normaliser_equals_an_expanding_z_score_that_includes_the_row():
    rows = np.random.default_rng(0).normal(3, 2, (500, len(FEATURE_NAMES)))
    history = pd.DataFrame(rows).expanding()
    expected = ((rows - history.mean()) / history.std(ddof=0)).clip(-5, 5)
    np.testing.assert_allclose(scores(rows)[1:], expected[1:], atol=1e-9)


def test_rounding_noise_in_a_constant_feature_stays_small_and_an_outlier_is_clipped():
    rows = 1e-4 + np.random.default_rng(0).normal(0, 1e-13, (200, len(FEATURE_NAMES)))
    rows[-1] = 50
    scored = scores(rows)
    assert np.abs(scored[:-1]).max() < 1e-4
    assert scored[-1].tolist() == [5] * len(FEATURE_NAMES)


def test_an_old_normaliser_still_adapts():
    state, out = np.zeros(1, normaliser.NORMALISER)[0], np.zeros(len(FEATURE_NAMES))
    state["count"], state["variance"] = 10**8, 1  # a month of frames
    for _ in range(normaliser.MEMORY_VECTORS):
        normaliser.normalise(state, np.ones(len(FEATURE_NAMES)), out)
    assert state["mean"] == pytest.approx(1 - 1 / np.e, rel=1e-3)
