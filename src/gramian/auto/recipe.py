"""The kernel that an Auto model starts from, and how it is learned."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from gramian.auto.encoding import STANDARD, Encoder
from gramian.kernels import RBF, Kernel, Laplacian
from gramian.kernels.algebra import Sum
from gramian.kernels.table import Table
from gramian.learning.parameters import Parameters
from gramian.learning.prior import Prior
from gramian.learning.search import Found, Search, bytes_needed
from gramian.runtime import Floats, Indices, Runtime

_BATCH, _SMALLEST_BATCH = 512, 128
_FEWEST_STEPS, _MOST_STEPS = 25, 100
# A larger C changes the fit little, and slows its solver.
_LARGEST_BOX = 300.0
_OBJECTIVES = ("leave_one_out", "marginal_likelihood")
# The indicators of classes are not Gaussian. The likelihood still steadies a search that has fewer
# of them than this for each parameter, but with more it only misleads.
_FEW_FOR_PARAMETER = 20
# Codes are whole numbers, so at this lengthscale a level resembles only itself.
_SAME_LEVEL = Laplacian(0.05)
# How far logarithms are expected to move: a term's weight, all the lengthscales of a term, those of
# one column in every term, and one lengthscale by itself.
_WEIGHT, _TERM, _COLUMN, _OWN = 2.0, 2.0, 0.5, 0.45


def learn(
    encoder: Encoder,
    given: Kernel | None,
    rows: Table,
    targets: Floats,
    groups: Indices | None,
    runtime: Runtime,
    rng: np.random.Generator,
) -> Found:
    """A kernel and a ridge penalty for these encoded rows. `given` is from `kernel_for`."""
    if given is None:
        start, prior = _default(encoder, rows)
    else:
        start = Parameters(given.resolve(rows))
        prior = Prior.vague(start.size)
    if not np.ptp(targets, axis=0).any():
        return Found(start.kernel, 1.0, True)
    affordable = int((runtime.spare / 2 / bytes_needed(1)) ** 0.5)
    size = min(len(rows), _BATCH, max(affordable, _SMALLEST_BATCH))
    runtime.require(bytes_needed(size), "Learning the kernel")
    misleading = np.isin(targets, (0, 1)).all() and targets.size >= _FEW_FOR_PARAMETER * start.size
    # The likelihood would also reward recognising groups, which new rows will not be in.
    objectives = _OBJECTIVES[:1] if misleading or groups is not None else _OBJECTIVES
    targets = targets - targets.mean(axis=0)
    targets /= np.abs(targets).max()
    single = given is None and size < len(rows)
    rows = rows.select(feature.name for feature in encoder.read_by(start.kernel))
    search = Search(start, prior, rows, targets, objectives, runtime, None, groups, single)
    return search.run(size, min(_MOST_STEPS, _FEWEST_STEPS * (1 + start.size // 2)), rng)


def box(found: Found) -> float:
    """The C at which a support vector machine is about as constrained as the ridge was."""
    return min(1 / found.alpha, _LARGEST_BOX)


def _default(encoder: Encoder, rows: Table) -> tuple[Parameters, Prior]:
    """Three kernels on all numbers, and a term for each column that has none.

    The RBF follows what is smooth. A wide Laplacian is nearly a sum of one function of each column,
    and a narrow one follows steps that several columns make together.
    """
    numeric = encoder.names(("rank", *STANDARD))
    spreads = np.array([rows.columns[name].std() for name in numeric])
    smooth, rough = float(np.linalg.norm(spreads)) or 1.0, float(spreads.sum()) or 1.0
    starts = (RBF, smooth / 2), (Laplacian, 2 * rough), (Laplacian, 0.3 * rough)
    terms = [kind([scale] * len(numeric)).on(numeric) for kind, scale in starts if numeric]
    terms += [_SAME_LEVEL.on(name) for name in encoder.names(["code"])] + encoder.string_kernels()
    kernel = Sum.of(*terms)
    single_lengthscales = [
        name for name, value in kernel.get_params().items() if np.isscalar(value)
    ]
    start = Parameters(kernel, single_lengthscales)

    sources = {feature.name: feature.source for feature in encoder.features}
    values = start.kernel.get_params()
    factors: list[list[tuple[object, ...]]] = []
    for name in start.free:
        if np.isscalar(values[name]):
            factors.append([(_WEIGHT, name)])
        else:
            factors += [
                [(_TERM, name), (_COLUMN, "column", sources[feature]), (_OWN, name, feature)]
                for feature in numeric
            ]
    return start, _prior(factors)


def _prior(factors: list[list[tuple[object, ...]]]) -> Prior:
    """From the factors of each parameter. A factor is its width and whatever names it."""
    places: dict[tuple[object, ...], int] = {}
    columns = [places.setdefault(factor, len(places)) for own in factors for factor in own]
    layout = np.ones(len(columns)), np.array(columns, np.intp), np.cumsum([0, *map(len, factors)])
    mixing = sp.csr_array(layout, shape=(len(factors), len(places)))
    return Prior(mixing, np.array([factor[0] for factor in places], np.float64))
