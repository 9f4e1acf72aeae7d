"""A compiled loop does what Python would, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramian.compiler import loops
from gramian.compiler.loops import compiled, simd


@compiled
def summary(values, start, cap, out):
    total, top, count, run = 0.0, -np.inf, 0, 0
    for k in simd(start, len(values)):
        total += min(abs(values[k]), cap)
        top = max(top, values[k])
        count += values[k] >= 0 and values[k] != 2
    for k in range(start, len(values)):
        if not values[k] < cap:
            break
        run += 1
    out[0], out[1], out[2] = total, top, run
    return count


@compiled
def changes_type(values):
    total = 0
    total += values[0]


@compiled
def returns_early(values):
    if values[0] > 0:
        return 1
    return 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_loops_of_any_length_agree_with_python(dtype):
    rng = np.random.default_rng(0)
    for length in range(40):
        values, (found, expected) = (3 * rng.normal(size=length)).astype(dtype), np.empty((2, 3))
        assert summary(values, 2, 4.5, found) == summary.__wrapped__(values, 2, 4.5, expected)
        assert_allclose(found, expected, rtol=1e-6)


def test_scalar_loops_follow_any_strides():
    matrix, rows = np.arange(600.0).reshape(20, 30), np.arange(9)[::-1]
    for view in (matrix, matrix.T, matrix[::2, ::-3], np.broadcast_to(1.0, (10, 10))):
        out = np.zeros((50, 50), np.float32)
        loops.transpose(view, out[: view.shape[1], : len(view)])
        assert_array_equal(out[: view.shape[1], : len(view)], view.T)
        loops.gather(view, rows, rows, out[:9, :9])
        assert_array_equal(out[:9, :9], view[np.ix_(rows, rows)])


def test_an_address_is_numpys_own():
    matrix = np.arange(600.0).reshape(20, 30)
    views = matrix, matrix[3:, 5:].T, matrix[::-1], np.broadcast_to(1.0, (3, 3)), np.empty(0)
    for view in (*views, np.ma.array(matrix)[2:]):
        assert loops.address(view) == view.ctypes.data
    assert loops.aligned(7, np.dtype(np.float32)).ctypes.data % 64 == 0


def test_what_would_differ_from_python_is_refused():
    with pytest.raises(TypeError, match="contiguous"):
        summary(np.ones(9)[::2], 0, 1.0, np.empty(3))
    with pytest.raises(TypeError, match="cannot become"):
        changes_type(np.ones(1))
    with pytest.raises(TypeError, match="return 1"):
        returns_early(np.ones(1))
