"""Training rows as the streaming solvers see them: in pieces, wherever those are kept.

A step is a module-level function of a `Batch` and of small arguments, so it can travel to the rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gramian.compiler.spans import spans
from gramian.data.rows import Rows
from gramian.gram.base import Gram, Selection
from gramian.runtime import Floats, Indices, Runtime

Result = TypeVar("Result")

# A piece is this many tiles high, unless its rows are so wide that it would exceed so many cells.
_TILES_HIGH = 16
_CELLS = 2**19


@dataclass
class Kept:
    """What steps keep of some rows from one pass to the next, whatever their targets and weights.

    Attributes:
        values: A basis's prepared landmarks, and their kernel values at these rows.
    """

    rows: Any = None
    pieces: list[Kept] = field(default_factory=list)
    values: tuple[Gram, Gram] | None = None


@dataclass
class Batch:
    """Rows with their targets (or their second view, or None) and their positive weights.

    Attributes:
        room: The bytes for each row that steps may keep in `kept`.
    """

    rows: Rows
    targets: Any
    weights: Floats
    runtime: Runtime
    room: float = 0.0
    kept: Kept = field(default_factory=Kept)

    def __post_init__(self) -> None:
        if self.kept.rows is not self.rows:
            self.kept = Kept(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.rows, self.targets, self.weights, self.runtime, self.room)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Selection) -> Batch:
        return self._part(chosen, Kept(self.rows[chosen]))

    def _part(self, chosen: Selection, kept: Kept) -> Batch:
        targets = None if self.targets is None else self.targets[chosen]
        return Batch(kept.rows, targets, self.weights[chosen], self.runtime, self.room, kept)

    @functools.cached_property
    def pieces(self) -> list[Batch]:
        """Their bounds depend on the shape alone, so sums over them repeat exactly."""
        side, width = self.runtime.arrays().tile_side, (*self.rows.shape, 1)[1]
        height = side * max(1, min(_TILES_HIGH, _CELLS // (side * width), len(self) // (8 * side)))
        parts = spans(len(self), height)
        # With no room, even the pieces' rows are not kept: those of a sparse matrix are copies.
        kept = self.kept.pieces or [Kept(self.rows[span]) for span in parts]
        self.kept.pieces = kept if self.room else []
        return list(map(self._part, parts, kept))

    def total(self, step: Callable[..., Sequence[Any]], *args: Any) -> list[Any]:
        """The sums, term by term, of what the step returns for each piece."""
        return self.runtime.total(lambda piece: step(piece, *args), self.pieces)


class Shards:
    """One batch in this process. A subclass holds many, on the workers of a cluster."""

    def __init__(self, whole: Batch) -> None:
        self._whole = whole
        self.size, self.runtime = len(whole), whole.runtime

    @property
    def whole(self) -> Batch:
        """All rows at once, for the solvers that cannot stream."""
        return self._whole

    def each(self, step: Callable[..., Result], *args: Any) -> list[Result]:
        """What the step returns for each shard, in the order of the rows."""
        return [step(self._whole, *args)]

    def total(self, step: Callable[..., Sequence[Any]], *args: Any) -> list[Any]:
        return self._whole.total(step, *args)

    def mapped(self, step: Callable[..., Batch], *args: Any) -> Shards:
        """The same rows, with the targets and weights that the step gives them."""
        return Shards(step(self._whole, *args))

    def gathered(self) -> Batch:
        """All rows, in this process."""
        return self._whole

    def spread(self, work: Callable[[Any], Result], jobs: Sequence[Any]) -> list[Result]:
        """The results of jobs that need no shard, from wherever the shards are worked on."""
        return self.runtime.map(work, jobs)

    def take(self, positions: Indices) -> Batch:
        """These rows, in this order and in this process."""
        return self._whole[positions]


def added(results: Iterable[Sequence[Any]]) -> list[Any]:
    """Their sums, term by term."""
    return [sum(terms) for terms in zip(*results, strict=True)]
