"""A k-d tree (Bentley, 1975) whose cuts part as few of a kernel's neighbours as they can."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramian.gram import Gram
from gramian.runtime import Floats, Indices

# A cut is judged by so many rows, each with its nearest neighbour among so many.
_PROBES, _SAMPLE = 128, 320
# A cell may be this much larger than was asked, which saves a cut into two small ones.
_SLACK = 1.25
# Added to the share of neighbours that a cut parts, so that among clean cuts the evenest wins.
_EVENNESS = 0.01
# How far to each side of a cut the two cells overlap, as a share of a cell's width.
_BAND = 0.08


@dataclass(frozen=True, eq=False)
class Tree:
    """A row goes left up to a node's `low`, right from its `high`, and in between partly each way.

    The shares are a partition of unity. What they blend is continuous, and a cell has no say where
    its rows end.

    Attributes:
        columns: The one that each node reads. The first node is the root.
        bands: Each node's low and high.
        children: Its left and its right: a later node, or ~cell.
    """

    columns: Indices
    bands: Floats
    children: Indices

    def __post_init__(self) -> None:
        count = len(self.columns)
        shaped = self.bands.shape == self.children.shape == (count, 2)
        once = np.r_[-count - 1 : 0, 1:count] if count else []
        if not (
            shaped
            and np.array_equal(np.sort(self.children, None), once)
            and ((self.children < 0) | (self.children > np.arange(count)[:, None])).all()
            and (self.bands[:, 0] < self.bands[:, 1]).all()
        ):
            raise ValueError("These nodes are no tree.")

    def __len__(self) -> int:
        """The number of cells."""
        return len(self.columns) + 1

    def visits(self, matrix: Any) -> tuple[Indices, Indices, Floats]:
        """Each pair of a cell and a row that has a share in it, sorted by cell, and that share."""
        rows, shares = np.arange(matrix.shape[0]), np.ones(matrix.shape[0])
        nodes = np.full(len(rows), 0 if len(self.columns) else ~0)
        while len(inner := np.flatnonzero(nodes >= 0)):
            at = nodes[inner]
            low, high = self.bands[at].T
            right = (matrix[rows[inner], self.columns[at]].clip(low, high) - low) / (high - low)
            nodes[inner] = self.children[at, (right == 1).view(np.int8)]
            if len(both := np.flatnonzero((right > 0) & (right < 1))):
                forked = inner[both]
                rows, nodes = np.r_[rows, rows[forked]], np.r_[nodes, self.children[at[both], 1]]
                shares = np.r_[shares, shares[forked] * right[both]]
                shares[forked] *= 1 - right[both]
        order = np.argsort(~nodes, kind="stable")
        return ~nodes[order], rows[order], shares[order]

    @functools.cached_property
    def paths(self) -> Indices:
        """The turns to each cell, in a column: 1 + 2 node + side, padded with 0."""
        turns: dict[int, list[int]] = {0 if len(self.columns) else ~0: [0]}
        for node, pair in enumerate(self.children.tolist()):
            above = turns.pop(node)
            turns |= {child: [*above, 1 + 2 * node + side] for side, child in enumerate(pair)}
        paths = np.zeros((max(map(len, turns.values())), len(self)), np.intp)
        for cell, own in turns.items():
            paths[: len(own), ~cell] = own
        return paths


ONE_CELL = Tree(np.empty(0, np.intp), np.empty((0, 2)), np.empty((0, 2), np.intp))


def sums_by(codes: Indices, values: Floats) -> Floats:
    """The sum of the rows that have each code."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])


class _Cut(NamedTuple):
    column: int
    band: tuple[float, float]
    sides: tuple[Indices, Indices]


def grown(gram: Gram, matrix: Floats, rows: Indices, size: int, blend: bool) -> Tree:
    """The tree that cuts these rows into cells of about `size`, with all that have a share.

    They must be distinct in `matrix`, and shuffled: the first rows of a node are then its sample.
    """
    if len(rows) <= _SLACK * size:
        return ONE_CELL
    cut = functools.partial(_cut, gram, np.sqrt(gram.diag().clip(1e-300)), matrix, size, blend)
    level, nodes, children, inner, cells = [rows], [], [], itertools.count(1), itertools.count()
    while level:
        cuts, level = gram.runtime.map(cut, level), []
        for column, band, sides in cuts:
            nodes.append((column, *band))
            children += [next(inner) if len(s) > _SLACK * size else ~next(cells) for s in sides]
            level += [side for side in sides if len(side) > _SLACK * size]
    table = np.array(nodes)
    return Tree(table[:, 0].astype(np.intp), table[:, 1:], np.reshape(children, (-1, 2)))


def _cut(gram: Gram, norms: Floats, matrix: Floats, size: int, blend: bool, rows: Indices) -> _Cut:
    cells = max(2, round(len(rows) / size))
    share = cells // 2 / cells
    column = _best_column(gram, norms, matrix, rows[:_SAMPLE], share)
    values = matrix[rows, column]
    ordered = np.sort(values)
    steps = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    place = int(steps[np.abs(steps - share * len(rows)).argmin()])
    reach = int(min(_BAND * size * math.sqrt(cells), place, len(rows) - place))
    # Values that many rows share may be codes, of which a neighbour says nothing.
    first, last = steps.searchsorted([place - reach, place + reach])
    reach = reach if blend and last - first > reach > 0 else 1
    low, high = ordered[place - reach], ordered[place + reach - 1]
    return _Cut(column, (low, high), (rows[values < high], rows[values > low]))


def _best_column(gram: Gram, norms: Floats, matrix: Floats, sample: Indices, share: float) -> int:
    """By how often a cut parts a row from its nearest neighbour, over how often chance would."""
    if matrix.shape[1] == 1:
        return 0
    probes = sample[:_PROBES]
    similar = gram.take(probes, sample).dense()
    similar /= norms[sample].astype(similar.dtype)
    np.fill_diagonal(similar, -np.inf)
    own, nearest = matrix[probes], matrix[sample[similar.argmax(axis=1)]]
    places = np.sort(own, axis=0)[int(share * len(own))]
    right, beside = (np.hstack([x > places, x >= places]) for x in (own, nearest))
    parted, shares = (right != beside).mean(axis=0), right.mean(axis=0)
    with np.errstate(divide="ignore"):
        return int(((parted + _EVENNESS) / (shares * (1 - shares))).argmin() % matrix.shape[1])
