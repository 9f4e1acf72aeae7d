"""The kernels that a search can reach, as a function of how far their parameters have moved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.kernels.algebra import Scaled, Sum
from gramian.learning.buffers import Buffers
from gramian.learning.parameters import Parameters
from gramian.runtime import Arrays, Floats, Indices, Runtime


class BatchGram(NamedTuple):
    """A minibatch's Gram matrix.

    Attributes:
        gradient: From weights W to the derivative of sum(W * matrix) by the moves. It does not read
            `matrix`, which may be overwritten.
    """

    matrix: Floats
    gradient: Callable[[Floats], Floats]


class KernelFamily:
    """Moves of 0 give the kernel to start from, and `Parameters` says what others do.

    The terms that `rescaling` covers are computed in one pass, and each other term by itself.
    """

    def __init__(
        self, kernel: Kernel, rows: Rows, runtime: Runtime, fixed: Iterable[str] = ()
    ) -> None:
        from gramian.learning.rescaling import rescales

        self.parameters, self.rows, self.runtime = Parameters(kernel, fixed), rows, runtime
        self.size, start = self.parameters.size, self.parameters.kernel
        self._terms = start.kernels if isinstance(start, Sum) else (start,)
        counts = [len(term._learnable_names()) for term in self._terms]
        self._slots = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        self._grams: dict[tuple[int | None, bool], KernelGram] = {}
        self._fused = [place for place, term in enumerate(self._terms) if rescales(term)]

    def _prepared(self, place: int | None, single: bool) -> KernelGram:
        """On all rows, made once: the term at this place without its weight, or the fused ones."""
        if (place, single) not in self._grams:
            if place is None:
                kernel, back_end = Sum.of(*(self._terms[at] for at in self._fused)), Arrays
            else:
                kernel, back_end = _unweighted(self._terms[place]), None
            gram = KernelGram(kernel, self.rows, None, self.runtime, single, back_end)
            self._grams[place, single] = gram
        return self._grams[place, single]

    def kernel(self, moves: Floats) -> Kernel:
        return self.parameters.at(moves)

    def gram(
        self, moves: Floats, batch: Indices, single: bool = False, buffers: Buffers | None = None
    ) -> BatchGram:
        """In float32 if `single`."""
        from gramian.learning.rescaling import rescaled

        values, shape = self.parameters.values(moves), (len(batch),) * 2
        matrix = (buffers or Buffers())("matrix", shape, np.float32 if single else np.float64)
        pulls: list[tuple[Sequence[int], Callable[[Floats], list[Any]]]] = []
        # Rows that stay sparse have no compiled formula.
        together = self._fused if self._fused and self._prepared(None, single)._fused else []
        if together:
            slots = np.concatenate([self._slots[place] for place in together]).tolist()
            fused = rescaled(self._prepared(None, single), (values[at] for at in slots), batch)
            fused.fill(matrix, True)
            pulls.append((slots, lambda W: fused.gradient(W, True)))
        else:
            matrix[:] = 0
        for place, own in enumerate(self._slots):
            if place not in together:
                pull = self._add(place, [values[at] for at in own], batch, single, matrix)
                pulls.append((own.tolist(), pull))

        def gradient(W: Floats) -> Floats:
            found = {at: by for own, pull in pulls for at, by in zip(own, pull(W), strict=True)}
            return self.parameters.chain(moves, [found[at] for at in range(len(values))])

        return BatchGram(matrix, gradient)

    def _add(
        self, place: int, values: list[Any], batch: Indices, single: bool, matrix: Floats
    ) -> Callable[[Floats], list[Any]]:
        """Add one term to the matrix. Returns the way to its parameters' derivatives."""
        weighted, inner = isinstance(self._terms[place], Scaled), _unweighted(self._terms[place])
        weight = values.pop(0) if weighted else 1.0
        if values:
            kernel = inner.replace(**dict(zip(inner._learnable_names(), values, strict=True)))
            gram = KernelGram(kernel, self.rows[batch], None, self.runtime, single)
        else:
            gram = self._prepared(place, single).take(batch)
        block = gram.dense()
        matrix += float(weight) * block

        def pull(W: Floats) -> list[Any]:
            by_inner = [weight * slope for slope in gram.gradient(W)] if values else []
            return [np.einsum("ij,ij->i", W, block).sum(dtype=float)] * weighted + by_inner

        return pull


def _unweighted(term: Kernel) -> Kernel:
    return term.kernel if isinstance(term, Scaled) else term
