"""Whether equal rows recur by nature, or are copies that have to count once.

Rows that recur by nature are independent draws, and must all stay. Three signs mark copies. Their
cells are too unusual to meet again by chance, they agree in their target more than chance explains,
or every row of a class is there a multiple of the same number of times.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.cells import Cells, as_text
from gramian.data.frames import as_table
from gramian.data.hashing import mixed
from gramian.data.rows import Rows, digests
from gramian.data.table import Table
from gramian.data.words import counted
from gramian.runtime import Floats, Indices

# With fewer distinct rows, nothing tells copies from the cells of a small table.
_FEWEST_DISTINCT = 20
# A smaller share of a class can move no bound by much, and is left as it is.
NEGLIGIBLE = 0.02
# A row is unusual if independent columns would give it fewer times than this.
_UNUSUAL = 0.1
# Columns depend on one another, so unusual rows may repeat so many times more often by nature.
_DEPENDENCE = 3.0
# Equal rows whose targets differ this share as often as random rows' do are separate draws.
_DISAGREEING = 0.45
# A row that is so many times commoner than most repeated ones is a default, such as an empty form.
_DEFAULT = 10
# A cell of so many characters or digits is in a second row only by copying, or as a level.
_LONG_CELL = 12


class Repeats:
    """The sets of equal rows. `others` has more values for each row, such as weights, or None.

    Attributes:
        labels: A number for each row's target.
    """

    def __init__(self, rows: Rows, y: NDArray[Any] | None, *others: NDArray[Any] | None) -> None:
        self._rows, count = rows, rows.shape[0]
        self.labels = np.zeros(count, np.intp) if y is None else _codes(y)
        self._others = [values for values in others if values is not None]
        hashes = digests(rows)
        self._hashes = hashes if len(hashes) else np.arange(count, dtype=np.uint64)
        for values in self._others:
            self._hashes = mixed(self._hashes) ^ mixed(_codes(values))
        _, self._firsts, self._sets, self._counts = np.unique(
            mixed(self._hashes) ^ mixed(self.labels), True, True, True
        )

    def originals(self, grouped: bool = False) -> Indices:
        """For each row, the position of the one that it is a copy of, or else its own.

        Among `grouped` rows, repeats are the groups' own nature if most rows have them.
        """
        counts = self._counts
        if (
            len(counts) < _FEWEST_DISTINCT
            or not self._matters(counts - 1)
            or (grouped and np.median(counts) > 1)
        ):
            return np.arange(len(self._sets))
        kept = counts // self._factors()
        if (kept > 1).any():
            default = kept > _DEFAULT * np.median(kept[kept > 1])
            fewer = np.where(self._unrepeatable(kept, kept.sum()) & ~default, 1, kept)
            kept = fewer if self._matters(kept - fewer) else kept
        order, originals = np.argsort(self._sets, kind="stable"), np.empty_like(self._sets)
        starts, own = (np.cumsum(counts) - counts)[self._sets[order]], kept[self._sets[order]]
        originals[order] = order[starts + (np.arange(len(order)) - starts) % own]
        return originals

    def copied(self, equal: NDArray[np.bool_], among: int) -> NDArray[np.bool_]:
        """Of the rows that are `equal` to one among so many others, those that are copies."""
        unusual = self._unrepeatable(self._counts, among)
        copied = equal & unusual[self._sets]
        expected = among * self._chances[unusual] @ self._counts[unusual]
        return np.asarray(copied & (copied.sum() > _DEPENDENCE * expected))

    def _unrepeatable(self, counts: Indices, among: int) -> NDArray[np.bool_]:
        unusual, repeated = among * self._chances < _UNUSUAL, counts > 1
        found = (unusual & repeated).sum()
        expected = counts.sum() * self._chances[unusual].sum() / 2
        explained = found <= _DEPENDENCE * expected or 2 * found < repeated.sum()
        natural = repeated.any() and (explained or self._disagree(counts))
        return unusual & (not natural and len(counts) >= _FEWEST_DISTINCT)

    def _matters(self, surplus: Indices) -> bool:
        labels = self.labels[self._firsts]
        sizes, extra = np.bincount(labels, self._counts), np.bincount(labels, surplus)
        classes = np.bincount(labels) >= _FEWEST_DISTINCT / 4
        overall = extra.sum() >= NEGLIGIBLE * sizes.sum()
        return bool(overall or (extra >= np.maximum(NEGLIGIBLE * sizes, 10))[classes].any())

    def _factors(self) -> Indices:
        """How many times each set's class, or the table, was repeated as a whole."""
        labels, counts = self.labels[self._firsts], self._counts
        if not np.ptp(counts):  # That is also how an experiment is laid out.
            return np.ones_like(counts)
        factors = np.zeros(labels.max() + 1, np.intp)
        np.gcd.at(factors, labels, counts)
        sure = np.bincount(labels) >= _FEWEST_DISTINCT
        return np.asarray(np.where(sure, factors, np.gcd.reduce(counts))[labels])

    @cached_property
    def _chances(self) -> Floats:
        """Of drawing each distinct row, if the columns were independent."""
        # Counting among the distinct rows keeps copies from making their own cells look common.
        chances = np.ones(len(self._firsts))
        for values in self._columns():
            cells = Cells.of("", values[self._firsts])
            long = np.array([len(as_text(cell)) >= _LONG_CELL for cell in cells.distinct])
            chances *= (cells.counts - long)[cells.codes] / len(chances)
            if chances.max() < 1e-20:
                break
        return chances * isinstance(self._rows, Table | np.ndarray)

    def _columns(self) -> Iterator[NDArray[Any]]:
        yield from (self.labels, *self._others)
        if isinstance(self._rows, Table | np.ndarray):
            for values in as_table(self._rows).columns.values():
                yield from np.atleast_2d(values.T)

    def _disagree(self, counts: Indices) -> bool:
        """Whether rows that are equal but for their target often differ in it."""
        alike = np.unique(self._hashes[self._firsts], return_inverse=True)[1]
        totals, labels = np.bincount(alike, counts)[alike], self.labels[self._firsts]
        weights = counts * (totals > 1)
        agree = np.average((counts - 1) / np.maximum(totals - 1, 1), weights=weights)
        chance = np.average(np.bincount(labels, counts)[labels], weights=weights) / counts.sum()
        # Targets that chance hardly ever makes equal are a sign of copying wherever they are.
        return bool(0.05 < chance < 1 and 1 - agree > _DISAGREEING * (1 - chance))


def counted_once(copies: int) -> list[str]:
    """A note, if there are any."""
    return [f"Left out {counted(copies, 'row')} that copied another, to count once."] * bool(copies)


def _codes(values: NDArray[Any]) -> Indices:
    """Equal numbers for equal values, which may be rows of several."""
    hashes = digests(values)
    return np.unique(hashes, return_inverse=True)[1] if len(hashes) else np.zeros(len(values), int)
