"""One SVM for each pair of classes: solving them, calibrating them and laying them out."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from gramian.estimators.svm import voting
from gramian.estimators.svm.space import Solution, Space
from gramian.gram import DenseGram, Gram
from gramian.gram.sparse import SparseGram
from gramian.runtime import Floats, Indices
from gramian.solvers.svm.formulations import Dual
from gramian.solvers.svm.qp import Stopping, largest_block, side_by_side, stored_if_small

FOLDS = 5
_SQUARES_BYTES = 2**27
# From a Gram, signs, weights and a way to stop, to an SVM for each of some values of C.
Solve = Callable[[Gram, Floats, Floats, Stopping], list[Dual]]


def solve_pairs(
    solve: Solve,
    space: Space,
    members: Sequence[Indices],
    weights: Floats,
    folds: Indices | None,
    stop: Stopping,
) -> list[Solution]:
    """`members` has each class's rows. With each row's fold, probabilities are calibrated too."""
    pairs = list(itertools.combinations(range(len(members)), 2))
    squares = _squares(space, members)
    # As in scikit-learn, a positive score is for the first class, or the second of only two.
    sign = 1.0 if len(pairs) > 1 else -1.0
    inner = stop if len(pairs) == 1 else dataclasses.replace(stop, report=lambda done: None)
    paths: list[list[Dual]] = []
    slopes: list[list[float]] = []

    def work(pair: tuple[int, int]) -> tuple[list[Dual], list[float]]:
        chosen, split = np.concatenate([members[code] for code in pair]), len(members[pair[0]])
        signs, gram, own = np.empty(len(chosen)), space.gram.take(chosen), weights[chosen]
        signs[:split], signs[split:] = sign, -sign
        if squares:
            gram = DenseGram.joined(gram, squares[pair[0]], squares[pair[1]])
        if folds is None:
            return solve(gram, signs, own, inner), []
        gram = stored_if_small(gram)
        path = solve(gram, signs, own, inner)
        margins = _held_out_margins(solve, gram, signs, own, folds[chosen], path, inner)
        return path, [voting.sigmoid_slope(column, own) for column in margins.T]

    def collect(_: object, result: tuple[list[Dual], list[float]]) -> None:
        paths.append(result[0])
        slopes.append(result[1])
        stop.report(len(paths) / len(pairs))

    side_by_side(space.gram, space.largest).run(work, pairs, collect)
    return [
        _laid_out(members, duals, -np.array([own[k] for own in slopes if own]))
        for k, duals in enumerate(zip(*paths, strict=True))
    ]


def _squares(space: Space, members: Sequence[Indices]) -> list[Floats]:
    """Each class's own matrix, if each of its pairs would otherwise compute and store it anew."""
    gram, runtime = space.gram, space.gram.runtime
    size = gram.arrays.dtype.itemsize * sum(len(rows) ** 2 for rows in members)
    storing = gram.arrays.on_host and space.largest <= largest_block(runtime)
    if isinstance(gram, DenseGram | SparseGram) or len(members) < 3 or not storing:
        return []
    if size > min(_SQUARES_BYTES, runtime.memory // 32):
        return []
    return runtime.map(lambda rows: gram.take(rows).dense(), members)


def _held_out_margins(
    solve: Solve,
    gram: Gram,
    signs: Floats,
    weights: Floats,
    folds: Indices,
    whole: list[Dual],
    stop: Stopping,
) -> Floats:
    scores = np.empty((len(signs), len(whole)))
    for fold in np.unique(folds):
        held, used = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if len(np.unique(signs[used])) == 2:
            path = solve(gram.take(used), signs[used], weights[used], stop)
        else:  # A class of one row cannot be held out.
            path, used = whole, np.arange(len(signs))
        coef = np.column_stack([dual.coef for dual in path])
        scores[held] = gram.take(held, used).matmul(coef) + [m.intercept for m in path]
    return signs[:, None] * scores


def _laid_out(members: Sequence[Indices], duals: Sequence[Dual], slopes: Floats) -> Solution:
    """In scikit-learn's order, by class. The centres of a tile then serve few of the SVMs."""
    count, edges = len(members), np.cumsum([0, *map(len, members)])
    stretches = [slice(*ends) for ends in itertools.pairwise(edges.tolist())]
    table = np.zeros((count - 1, edges[-1]))
    for (i, j), dual in zip(itertools.combinations(range(count), 2), duals, strict=True):
        split = len(members[i])
        table[j - 1, stretches[i]], table[i, stretches[j]] = (
            dual.coef[:split],
            dual.coef[split:],
        )
    used = np.flatnonzero(table.any(0))
    table, codes = table[:, used], edges.searchsorted(used, side="right") - 1
    coef = table[0]
    if count > 2:
        rows, rivals = np.nonzero(table.T)
        others = rivals + (rivals >= codes[rows])
        low, high = np.minimum(codes[rows], others), np.maximum(codes[rows], others)
        columns = low * (2 * count - low - 1) // 2 + high - low - 1
        layout = table[rivals, rows], columns, rows.searchsorted(np.arange(len(used) + 1))
        coef = sp.csr_array(layout, shape=(len(used), len(duals)))
    attributes = {
        "dual_coef_": table,
        "n_support_": np.bincount(codes, minlength=count).astype(np.int32),
        "n_iter_": np.array([max(1, dual.steps) for dual in duals]),
        "probA_": slopes,
        "probB_": 0 * slopes,
    }
    return Solution(duals, np.concatenate(members)[used], coef, attributes)
