"""Weights and lengthscales as run-time inputs of a kernel's compiled formula.

A search evaluates a new kernel on each of some hundred minibatches, and to read, check and centre
the rows anew would take as long as the matrix itself. So they are prepared once, and a step only
rescales those of its minibatch.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian.compiler.distances import ABSOLUTE, Side
from gramian.gram import KernelGram
from gramian.gram.fused import Fused, Programs
from gramian.kernels import Constant, Kernel, Mahalanobis
from gramian.kernels.algebra import Combination, OnePart
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.fusion import Fusion
from gramian.kernels.points import Points, squared_norms
from gramian.kernels.tracing import summands
from gramian.kernels.wrappers import View
from gramian.runtime import Arrays, Indices


def rescales(kernel: Kernel) -> bool:
    """Whether it is a formula of distances, in which only weights and factors can be learned."""
    if isinstance(kernel, DistanceKernel):
        return bool(kernel._formula) and {"lengthscale", "matrix"}.issuperset(kernel._learnable)
    return isinstance(kernel, View | Combination | Constant) and all(map(rescales, kernel._parts))


def rescaled(gram: KernelGram, values: Iterator[Any], batch: Indices) -> Fused:
    """The minibatch's matrix for these values of the learnable parameters, which go unchecked."""
    kernel, points = _moved(gram.kernel, gram._anchor, values, batch, gram.arrays)
    fusion = Fusion(summands(kernel), points, points)
    programs = Programs(fusion, gram.arrays, gram.runtime, gram.cost + 0.1)
    every = np.arange(len(batch))
    return Fused(programs, every, every)


def _moved(
    start: Kernel, points: Points, values: Iterator[Any], batch: Indices, arrays: Arrays
) -> tuple[Kernel, Points]:
    if isinstance(start, View):  # The points are of the view already.
        return _moved(start.kernel, points, values, batch, arrays)
    kernel = copy.copy(start)
    kernel._set(**{name: next(values) for name in start._learnable})
    if isinstance(start, DistanceKernel):
        return kernel, _stretched(start, kernel, points, batch, arrays)
    if not start._parts:
        return kernel, points
    pairs = zip(start._parts, points.parts, strict=True)
    kernels, parts = zip(*(_moved(*pair, values, batch, arrays) for pair in pairs), strict=True)
    kernel._set(**{"kernel": kernels[0]} if isinstance(start, OnePart) else {"kernels": kernels})
    return kernel, Points((), parts)


def _stretched(
    start: DistanceKernel, kernel: Any, points: Points, batch: Indices, arrays: Arrays
) -> Points:
    parts, frame = tuple(part[batch] for part in points.parts), points.shared
    if isinstance(kernel, Mahalanobis):
        kernel._set(_matrix=np.asarray(kernel.matrix))
        (centred,) = parts[0].values
        scaled = arrays.put(kernel._coordinates(centred))
        frame = frame._replace(mostly_zeros=False)
    else:
        scaled = points.values[0][batch]
        scaled *= arrays.put(kernel._factors(scaled.shape[1]) / start._factors(scaled.shape[1]))
    norms, scales = squared_norms(scaled), kernel._scales(scaled.shape[1])
    starts = -scaled.sum(axis=1) if kernel.metric == ABSOLUTE else norms
    side = arrays.laid_out(Side(scaled, norms, starts / 2), frame.mostly_zeros)
    reach = frame.reach and kernel._tolerance.expansion[arrays.single]
    frame = frame._replace(
        reach=math.inf if norms.max() < reach else reach,
        scales=None if scales is None else arrays.put(scales),
        unit=0.0,
    )
    return Points(tuple(value for value in side if value is not None), parts, frame)
