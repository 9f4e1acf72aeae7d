"""Sums of exponentials of distances: the family that the Auto models search.

A search evaluates a new kernel on each of some hundred minibatches. For this family that takes
neither a kernel object nor tiles: one pass gives every term, and the gradient reuses them.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.rows import Rows
from gramian.data.table import Table
from gramian.gram import KernelGram
from gramian.kernels import RBF, Hamming, Kernel, Laplacian, Mahalanobis
from gramian.kernels.profiles import EXPANSION_LIMIT
from gramian.learning import loops
from gramian.learning.buffers import Buffers
from gramian.learning.families import BatchGram
from gramian.runtime import Floats, Indices, Runtime


@dataclass(frozen=True)
class Decay:
    """One factor of a term: `kind` is RBF, Mahalanobis, Laplacian or Hamming.

    Its moves are the entries of the matrix, if it has one, and then the logarithms of its
    lengthscales: one for each column, or one in all if it is `tied`.
    """

    kind: Any
    columns: Sequence[str]
    lengthscale: float
    tied: bool = False

    @property
    def entries(self) -> int:
        return len(self.columns) ** 2 * (self.kind is Mahalanobis)

    @property
    def size(self) -> int:
        return self.entries + (1 if self.tied else len(self.columns))

    def matrix(self, moves: Floats) -> Floats:
        side = len(self.columns)
        return np.asarray(np.eye(side) + moves[: self.entries].reshape(side, side) / side**0.5)

    def kernel(self, moves: Floats) -> Kernel:
        lengthscales = self.lengthscale * np.exp(moves[self.entries :])
        arguments = [self.matrix(moves)] if self.entries else []
        kernel: Kernel = self.kind(*arguments, lengthscales[0] if self.tied else lengthscales)
        return kernel.on(self.columns)


@dataclass(frozen=True)
class Summand:
    """A weight, whose logarithm is the first move, times distances or times one fixed kernel."""

    distances: Sequence[Decay] = ()
    fixed: Kernel | None = None
    weight: float = 1.0


@dataclass
class _Projection:
    """The columns of one Gaussian factor whose distances come from a matrix product.

    Attributes:
        moves: The position of each column's lengthscale among the moves.
        own: The span of the factor's moves.
    """

    distance: Decay
    values: Floats
    moves: Indices
    own: slice

    def scaled(self, moves: Floats, batch: Indices) -> Floats:
        return self.values[batch] * (np.exp(-moves[self.moves]) / self.distance.lengthscale)

    def mixed(self, moves: Floats, scaled: Floats) -> Floats:
        return scaled @ self.distance.matrix(moves[self.own]).T if self.distance.entries else scaled

    def add_gradient(self, moves: Floats, scaled: Floats, pulls: Floats, out: Floats) -> None:
        """`pulls` is the derivative by the mixed columns."""
        if entries := self.distance.entries:
            out[self.own][:entries] += (pulls.T @ scaled).ravel() / np.sqrt(scaled.shape[1])
            pulls = pulls @ self.distance.matrix(moves[self.own])
        np.subtract.at(out, self.moves, np.einsum("ij,ij->j", pulls, scaled))


class ExponentialSum:
    """The `KernelFamily` of a sum of terms. The moves are those of each term in turn."""

    def __init__(
        self, terms: Sequence[Summand], rows: Table, runtime: Runtime, single: bool
    ) -> None:
        self.rows: Rows = rows
        self.single, self._terms = single, terms
        self._dtype = np.float32 if single else np.float64
        sizes = [1 + sum(distance.size for distance in term.distances) for term in terms]
        self.size, self._firsts = sum(sizes), np.cumsum([0, *sizes[:-1]])
        self._weights = np.array([term.weight for term in terms])
        self._fixed = {
            first: KernelGram(term.fixed, rows, None, runtime, single)
            for first, term in zip(self._firsts, terms, strict=True)
            if term.fixed is not None
        }
        self._varying = [place for place, term in enumerate(terms) if term.fixed is None]
        self._projections: list[list[_Projection]] = [[] for _ in self._varying]
        self._lay_out(rows)

    def _spans(self, place: int) -> Iterator[tuple[Decay, slice]]:
        start = self._firsts[place] + 1
        for distance in self._terms[place].distances:
            yield distance, slice(start, start := start + distance.size)

    def _lay_out(self, rows: Table) -> None:
        """Give each lengthscale to a projection, or to the loops as a rate of one of their columns.

        On a column of two values every distance is the same up to its rate, so it becomes a label.
        """
        step = functools.cache(lambda name: _step(rows.column(name)))
        rates = []
        for layer, place in enumerate(self._varying):
            for distance, own in self._spans(place):
                kind, projected = distance.kind, {}
                for index, name in enumerate(distance.columns):
                    move = own.start + distance.entries + index * (not distance.tied)
                    if kind is Hamming:
                        rates.append((("code", name), layer, move, 1, 1 / distance.lengthscale))
                    elif kind is not Mahalanobis and step(name):
                        power = 2 if kind is RBF else 1
                        rate = 2 * (step(name) / distance.lengthscale) ** power / power
                        rates.append((("flag", name), layer, move, power, rate))
                    elif kind is Laplacian:
                        rates.append((("amount", name), layer, move, 1, 1 / distance.lengthscale))
                    else:
                        projected[name] = move
                if projected:
                    values = np.column_stack([_centred(rows.column(name)) for name in projected])
                    moves = np.array(list(projected.values()))
                    self._projections[layer].append(_Projection(distance, values, moves, own))
        keys = sorted({rate[0] for rate in rates})
        places = {key: place for place, key in enumerate(keys)}
        self._measured = sum(role == "amount" for role, _ in keys)
        self._columns = np.empty((len(keys), len(rows)), self._dtype)
        for place, (role, name) in enumerate(keys):
            self._columns[place] = _ROLES[role](rows.column(name))
        table = np.array([(places[key], *rest) for key, *rest in rates]).reshape(-1, 5).T
        column, layers, self._rate_moves, self._powers = table[:4].astype(np.intp)
        self._slots, self._rates = (layers, column), table[4]

    def kernel(self, moves: Floats) -> Kernel:
        terms = []
        for place, term in enumerate(self._terms):
            factors = [distance.kernel(moves[own]) for distance, own in self._spans(place)]
            weight = float(term.weight * np.exp(moves[self._firsts[place]]))
            terms.append(weight * (term.fixed or functools.reduce(operator.mul, factors)))
        kernel: Kernel = functools.reduce(operator.add, terms)
        return kernel

    def gram(self, moves: Floats, batch: Indices, buffers: Buffers) -> BatchGram:
        count, dtype, measured = len(batch), self._dtype, self._measured
        padded = np.resize(batch, -(-count // loops.STRIDE) * loops.STRIDE)
        weights = self._weights * np.exp(moves[self._firsts])
        own_rates = self._rates * np.exp(-self._powers * moves[self._rate_moves])
        own_rates.clip(max=loops.MOST_LABEL_RATE, out=own_rates, where=self._slots[1] >= measured)
        rates = np.zeros((len(self._varying), len(self._columns)), dtype)
        rates[self._slots] = own_rates
        columns = buffers("columns", (len(self._columns), len(padded)), dtype)
        self._columns.take(padded, axis=1, out=columns, mode="clip")
        labelled = (columns[measured:] != 0).astype(dtype)
        halves = rates[:, measured:] @ labelled / 2
        terms = buffers("terms", (len(rates), count, len(padded)), dtype)
        projected = [
            self._project(projections, moves, padded, term, half)
            for projections, term, half in zip(self._projections, terms, halves, strict=True)
        ]
        matrix = buffers("matrix", (count, count), dtype)
        matrix[:] = 0
        blocks = {first: gram.block(batch, batch) for first, gram in self._fixed.items()}
        for first, block in blocks.items():
            block *= weights[self._firsts.searchsorted(first)]
            matrix += block
        loops.exponents(columns, measured, rates, halves, terms)
        for rows, left in _strips(count):
            np.exp(terms[:, rows, left], out=terms[:, rows, left])
        loops.add_up(weights[self._varying].astype(dtype), terms, matrix)

        def gradient(W: Floats) -> Floats:
            both = np.add(W, W.T, out=buffers("both", W.shape, dtype))
            both.flat[:: count + 1] /= 2
            sums, by_rates = np.zeros_like(halves), np.zeros(rates.shape)
            loops.contract(columns, measured, rates, both, terms, sums, by_rates)
            by_rates[:, measured:] -= sums @ labelled.T / 2
            slope = np.zeros(self.size)
            np.subtract.at(
                slope, self._rate_moves, self._powers * own_rates * by_rates[self._slots]
            )
            slope[self._firsts[self._varying]] = sums.sum(axis=1, dtype=float) / 2
            for first, block in blocks.items():
                slope[first] = np.vdot(W, block)
            for layer, (scaled, points) in enumerate(projected):
                if scaled:
                    pulls = _pulls(terms[layer], sums[layer], points)
                    cuts = np.cumsum([part.shape[1] for part in scaled])
                    parts = self._projections[layer], scaled, np.split(pulls, cuts, axis=1)
                    for projection, own, pull in zip(*parts, strict=False):
                        projection.add_gradient(moves, own, pull, slope)
            return slope

        return BatchGram(matrix, gradient)

    def _project(
        self, parts: list[_Projection], moves: Floats, padded: Indices, term: Floats, half: Floats
    ) -> tuple[list[Floats], Floats]:
        """Start `term` and `half` from the Gaussian factors. Returns their columns, and points."""
        if not parts:
            term[:] = 0
            return [], term
        scaled = [part.scaled(moves, padded) for part in parts]
        points = np.hstack([p.mixed(moves, own) for p, own in zip(parts, scaled, strict=True)])
        # The rows of a minibatch lie close together, so their own centre saves digits.
        points -= points.mean(axis=0)
        norms = np.einsum("ij,ij->i", points, points)
        if norms.max() < EXPANSION_LIMIT[1] or not self.single:
            points = points.astype(self._dtype)
            half += norms / 2
            for rows, left in _strips(len(term)):
                np.matmul(points[rows], points[left].T, out=term[rows, left])
        else:
            term[:] = points[: len(term)] @ points.T - norms[: len(term), None] / 2 - norms / 2
        return scaled, points


def _strips(count: int) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of the part of a term that the loops visit."""
    for top in range(0, count, loops.STRIDE):
        yield slice(top, min(count, top + loops.STRIDE)), slice(top + loops.STRIDE)


def _pulls(term: Floats, sums: Floats, points: Floats) -> Floats:
    """The derivative by each point of the sum of a weighted term's lower triangle."""
    pulls = -sums[:, None] * points
    for rows, left in _strips(len(term)):
        pulls[rows] += term[rows, left] @ points[left]
        pulls[left] += term[rows, left].T @ points[rows]
    return pulls


def _step(values: Floats) -> float:
    """The difference between a column's values if it has just two, and else 0."""
    low, high = values.min(), values.max()
    return float(high - low) if ((values == low) | (values == high)).all() else 0.0


def _centred(values: Floats) -> Floats:
    return values - float(values.mean())


def _flags(values: Floats) -> Floats:
    """1 for the rarer of two values."""
    high = values > values.min()
    return np.asarray(high if high.mean() <= 0.5 else ~high, np.float64)


def _labels(values: Floats) -> Floats:
    return np.unique(values, return_inverse=True)[1] + 1.0


_ROLES = {"amount": _centred, "code": _labels, "flag": _flags}
