"""Whether a function that was solved in float64 may predict batches in float32, twice as fast."""

from __future__ import annotations

import dataclasses

import numpy as np

from gramian.kernels.tracing import summands
from gramian.rkhs import Function
from gramian.runtime import Runtime

# With fewer centres, encoding a row takes longer than its kernel values.
_FEWEST_CENTRES = 1000
_ROWS_TRIED = 128
# The largest change that is allowed, as a share of the standard deviation of the function's values.
# An ONNX file computes in float64, and should agree within twice this on any row.
_TOLERANCE = 5e-5


def in_single_if_close(function: Function, runtime: Runtime) -> Function:
    """It is tried on some of its centres, where large coefficients that cancel lose most digits."""
    count = function.centers.shape[0]
    if function.single or function.weights is not None or count < _FEWEST_CENTRES:
        return function
    if not all(summand.formula for summand in summands(function.kernel)):
        return function  # Strings take the time, and would be counted twice more here.
    rows = function.centers[:: count // _ROWS_TRIED]
    exact = dataclasses.replace(function)(rows, runtime)  # A copy frees its prepared centres.
    rounded = dataclasses.replace(function, single=True)
    errors = np.abs(rounded(rows, runtime) - exact)
    return rounded if (errors <= _TOLERANCE * exact.std(axis=0)).all() else function
