import numba
import numpy as np

from tickpaper.kernels import _type_of


def test_arrays_that_numba_tells_apart_never_share_a_remembered_type():
    fields = [("a", "f8"), ("b", "i8")]
    grid, frozen = np.zeros((4, 4)), np.zeros(4)
    frozen.flags.writeable = False
    records = [np.zeros(1, each) for each in (fields, fields[::-1], np.dtype(fields, align=True))]
    examples = [grid, grid.T, grid[0], grid[:, 0], grid[0].view("i8"), frozen, *records, 1, 1.0, b""] * 2
    assert list(map(_type_of, examples)) == list(map(numba.typeof, examples))
