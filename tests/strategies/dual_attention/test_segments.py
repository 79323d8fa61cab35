from itertools import pairwise

import numpy as np
import pytest

from tickpaper_strategies.dual_attention.segments import coming_trends, fitted_slope, piece_ends

ZIGZAG = np.interp(np.arange(61), [0, 20, 35, 60], [0.0, 40, 10, 20])


def test_pieces_end_at_the_corners():
    assert piece_ends(ZIGZAG, 1.0).tolist() == [0, 20, 35, 60]
    assert piece_ends(ZIGZAG, 100.0).tolist() == [0, 60]


@pytest.mark.parametrize("tolerance", [0.5, 3.0, 8.0])
def test_no_point_is_beyond_the_tolerance(tolerance):
    values = np.random.default_rng(0).standard_normal(300).cumsum()
    ends = piece_ends(values, tolerance)
    gaps = np.abs(values - np.interp(np.arange(300), ends, values[ends]))
    assert tolerance / 2 < gaps.max() <= tolerance
    for start, stop in pairwise(ends):
        piece = values[start : stop + 1]
        assert fitted_slope(piece) == pytest.approx(np.polyfit(np.arange(len(piece)), piece, 1)[0])


def test_the_coming_trend_starts_now_and_reads_no_further_than_its_bars():
    trends = coming_trends(ZIGZAG, np.array([0, 15, 20]), np.ones(3), 18)
    assert trends == pytest.approx(np.array([[2, 18], [2, 5], [-2, 15]]))
