"""What certificates need to know of a fit, beyond a model's public methods and attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gramian.bounds.certificate import Certificate
from gramian.data.cells import Cells, level
from gramian.data.frames import as_table
from gramian.data.hashing import Hashes, text_hashes
from gramian.data.rows import as_rows, digests
from gramian.runtime import Indices

# Where scikit-learn's own kernel models keep training rows.
_KEPT_ROWS = ("X_fit_", "X_train_", "_fit_X", "support_vectors_")


def group_names(values: NDArray[Any]) -> Hashes:
    """A hash of each row's group, in any spelling. A row without one has its own position."""
    cells = Cells.of("", values)
    hashes = text_hashes([level(cell) for cell in cells.distinct])[cells.codes]
    return np.where(cells.present[cells.codes], hashes, np.arange(len(values), dtype=np.uint64))


@dataclass(frozen=True, eq=False)
class Grouping:
    """The column that names a row's group.

    Attributes:
        given: Whether the user gave the groups. If not, the fit found the column.
        seen: The hashes of the groups that the model was trained on.
    """

    column: str
    given: bool
    seen: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))

    def having_seen(self, values: NDArray[Any]) -> Grouping:
        names = group_names(values)
        return replace(self, seen=np.union1d(self.seen, names[names >= len(values)]))

    def cells(self, X: Any) -> NDArray[Any] | None:
        return as_table(X).columns.get(self.column)

    def find(self, X: Any) -> tuple[Hashes, NDArray[np.bool_]] | None:
        """Each row's group, and whether it has been seen. None if X lacks the column."""
        if (values := self.cells(X)) is None:
            return None
        return (names := group_names(values)), np.isin(names, self.seen)


@dataclass(frozen=True)
class FitRecord:
    """A model's own account of its fit. The defaults are those of a model that gives none.

    Attributes:
        digests: The smallest hashes of the training rows, repeats included.
        partial: Whether they are only those of the support vectors.
        read: Brings rows into the form in which the training rows were hashed.
        trained: The positions in `classes_` of the classes that had a training row.
        grouped: Whether its claims are about groups, so that rows without any cannot renew them.
        grouping: Where rows show their groups, if that is known.
        limited: What a certificate amounts to, given its rows as `read` gives them. A model that
            relies on a date limits it to the training dates, or makes it a backtest.
        not_fixed: Why the kernel cannot be taken as fixed before the rows were seen. With None,
            the model predicts from its `function_`, in the space of its `kernel_`.
        not_compressed: Why the support vectors may not determine the model. With None, it is the
            optimum of an SVM to within its `tol`.
    """

    digests: Hashes
    partial: bool = False
    read: Callable[[Any], Any] = lambda X: X
    trained: Indices | slice = field(default_factory=lambda: slice(None))
    grouped: bool = False
    grouping: Grouping | None = None
    limited: Callable[[Certificate, Any], Certificate] | None = None
    not_fixed: str | None = (
        "it needs one of Gramian's own classifiers. Steps and searches fitted on the training rows "
        "would void it"
    )
    not_compressed: str | None = "only SVC is determined by its support vectors alone"


@runtime_checkable
class Recorded(Protocol):
    """Every model of Gramian's is one."""

    def __gramian_record__(self) -> FitRecord: ...


def record_of(model: Any) -> FitRecord:
    if isinstance(model, Recorded):
        return model.__gramian_record__()
    kept = next((name for name in _KEPT_ROWS if hasattr(model, name)), None)
    hashes = row_digests(getattr(model, kept)) if kept else np.empty(0, np.uint64)
    return FitRecord(hashes, partial=kept == "support_vectors_")


def row_digests(X: Any) -> Hashes:
    return np.sort(ordered_digests(X))


def ordered_digests(X: Any) -> Hashes:
    """A hash of each row; none for input that only the model itself can read."""
    try:
        return digests(as_rows(X))
    except (TypeError, ValueError):
        return np.empty(0, np.uint64)
