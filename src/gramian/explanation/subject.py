"""A model as explanations see it: a function of a matrix, whose columns belong to the user's."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from gramian.data.rows import Rows, column_labels, read_rows, with_names
from gramian.data.table import PackedTable, Table, as_frame, find_column
from gramian.explanation.background import representatives
from gramian.runtime import Floats, Indices

# Of float64 if every cell is a number, and else of objects.
Matrix = NDArray[Any]

_MOST_GIVEN, _MOST_CANDIDATES = 1000, 8000
MOST_LEVELS, _GRID = 12, 25


class Subject(ABC):
    """A model that reads its columns in its own way returns one from `__gramian_subject__`.

    Attributes:
        columns: The user's columns.
        owners: For each column of a matrix, the position of the one that it was made from.
        output: What is explained: "prediction", "probability" or "score".
        labels: The class that it is of, or the class or target of each entry if it has several.
    """

    columns: tuple[str, ...]
    owners: Indices

    def __init__(self, model: Any) -> None:
        self.model = model
        self.labels: tuple[Any, ...] = ()
        self.output = "prediction" if is_regressor(model) else "score"
        if is_classifier(model):
            self.output = "probability" if hasattr(model, "predict_proba") else "score"
            classes = tuple(model.classes_.tolist())
            self.labels = classes[1:] if len(classes) == 2 else classes
            in_pairs = getattr(model, "decision_function_shape", None) == "ovo"
            if in_pairs and self.output == "score" and len(classes) > 2:
                self.labels = tuple(itertools.combinations(classes, 2))

    @abstractmethod
    def read(self, X: Any) -> tuple[Matrix, Matrix]:
        """The rows as the model reads them, and as the user would, with a column for each."""

    @abstractmethod
    def stored(self) -> Matrix:
        """Rows that the model holds."""

    @abstractmethod
    def answers(self, matrix: Matrix) -> Floats:
        """What the model's method for the `output` returns."""

    @abstractmethod
    def varied(self, column: int, grid: Any, background: Matrix) -> tuple[NDArray[Any], Matrix]:
        """The values of `grid`, or typical ones, and for each the cells that the column owns."""

    def __call__(self, matrix: Matrix) -> Floats:
        values = np.asarray(self.answers(matrix), dtype=np.float64)
        return values[:, -1] if len(self.labels) == 1 and values.ndim == 2 else values

    def background(self, given: Any, size: int) -> Matrix:
        """All of up to 1,000 given rows. Else `size` that stand for the given or stored ones."""
        rows = self.stored() if given is None else self.read(given)[0]
        if not len(rows):
            raise ValueError(
                f"This {type(self.model).__name__} holds no rows to compare with. Pass some "
                "typical ones, such as the training rows, as background=."
            )
        most = size if given is None else _MOST_GIVEN
        return rows[representatives(rows, most)]


class EstimatorSubject(Subject):
    """A model that reads the user's columns as they are, or a pipeline that takes them."""

    def __init__(self, model: Any, X: Any) -> None:
        super().__init__(model)
        self._centers = _centers(model)
        if hasattr(self._centers, "positions"):
            raise ValueError("A precomputed kernel has no columns to explain. Fit with the kernel.")
        if X is None and self._centers is None:
            raise ValueError(f"A {type(model).__name__} needs typical rows, as background=.")
        rows: Any = self._centers if X is None else read_rows(X)
        self._named = hasattr(model, "feature_names_in_")
        self._flat = len(rows.shape) == 1
        self._sparse = sp.issparse(self._centers)
        names = [f"x{place}" for place in range((*rows.shape, 1)[1])]
        names = rows.names if isinstance(rows, Table) else names
        self.columns = tuple(model.feature_names_in_ if self._named else names)
        self.owners = np.arange(len(self.columns))
        own = self._named and self._centers is not None
        self._form = with_names(rows[:1], self.columns) if own else None

    def read(self, X: Any) -> tuple[Matrix, Matrix]:
        rows = read_rows(X)
        if self._named and isinstance(rows, Table):
            rows = rows.select(self.columns)
        expected = getattr(self.model, "n_features_in_", len(self.columns))
        if (width := (*rows.shape, 1)[1]) != expected:
            raise ValueError(f"The rows have {width} columns, but the model reads {expected}.")
        matrix = as_matrix(rows)
        return matrix, matrix

    def stored(self) -> Matrix:
        return np.empty((0, 0)) if self._centers is None else as_matrix(thinned(self._centers))

    def answers(self, matrix: Matrix) -> Floats:
        rows: Any = matrix[:, 0] if self._flat else matrix
        if self._form is not None:
            rows = as_table(matrix, self._form)
        elif self._sparse:
            rows = sp.csr_array(rows)
        return self._asked(rows)

    def _asked(self, rows: Any) -> Floats:
        methods = {"prediction": "predict", "probability": "predict_proba"}
        return np.asarray(getattr(self.model, methods.get(self.output, "decision_function"))(rows))

    def varied(self, column: int, grid: Any, background: Matrix) -> tuple[NDArray[Any], Matrix]:
        cells = [cell for cell in background[:, column].tolist() if cell is not None]
        if grid is not None:
            values = np.asarray(grid)
        elif all(isinstance(cell, int | float) for cell in cells):
            values = typical_numbers(np.array(cells, np.float64))
        elif all(isinstance(cell, str) for cell in cells):
            levels, counts = np.unique(np.array(cells, object), return_counts=True)
            values = levels[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
        else:
            raise ValueError(f"Give a grid of values for {self.columns[column]!r}.")
        return values, values[:, None].astype(background.dtype)


class FrameSubject(EstimatorSubject):
    """A pipeline on a data frame, which must get the very cells and dtypes that it was given.

    All rows that are read are stacked in one frame, and a matrix holds each cell's row in it.
    """

    def __init__(self, model: Any, X: Any) -> None:
        super().__init__(model, X)
        self._stack, self._cells = as_frame(X)[:0, self._places(X)], np.empty((0, len(self.owners)))

    def _places(self, X: Any) -> list[int]:
        names = list(map(str, column_labels(X)))
        return [names.index(find_column(name, names)) for name in self.columns]

    def read(self, X: Any) -> tuple[Matrix, Matrix]:
        cells, start = super().read(X)[1], len(self._stack)
        if hasattr(X, "columns"):
            frame = as_frame(X)[:, self._places(X)]
        else:
            frame = self._frame(map(list, cells.T))
        self._stack = as_frame(_stacked(self._stack.to_native(), frame.to_native()))
        self._cells = np.vstack([self._cells, cells])
        return np.tile(np.arange(start, len(self._stack))[:, None], len(self.owners)), cells

    def background(self, given: Any, size: int) -> Matrix:
        if given is None:
            return super().background(given, size)
        rows, cells = self.read(given)
        return rows[representatives(cells, _MOST_GIVEN)]

    def answers(self, matrix: Matrix) -> Floats:
        taken = (cells[at] for cells, at in zip(self._stack.iter_columns(), matrix.T, strict=True))
        return self._asked(self._frame(taken).to_native())

    def varied(self, column: int, grid: Any, background: Matrix) -> tuple[NDArray[Any], Matrix]:
        values = super().varied(column, grid, self._cells[background[:, 0]])[0]
        known = {cell: row for row, cell in enumerate(self._cells[:, column].tolist())}
        if new := [value for value in values.tolist() if value not in known]:
            columns = list(self._stack[[0] * len(new)].iter_columns())
            columns[column] = new
            known |= zip(new, self.read(self._frame(columns).to_native())[0][:, 0], strict=True)
        return values, np.array([[known[value]] for value in values.tolist()])

    def _frame(self, columns: Iterable[Any]) -> Any:
        import narwhals as nw

        natives = (nw.to_native(cells, pass_through=True) for cells in columns)
        named = dict(zip(self._stack.columns, natives, strict=True))
        return nw.from_dict(named, backend=self._stack.implementation)


def _stacked(first: Any, second: Any) -> Any:
    """Two frames of one library as one, in dtypes that hold the cells of both."""
    library = as_frame(first).__native_namespace__()
    if not len(first):
        return second
    if library.__name__ == "pyarrow":
        return library.concat_tables([first, second], promote_options="permissive")
    options = {"ignore_index": True} if hasattr(first, "iloc") else {"how": "vertical_relaxed"}
    return library.concat([first, second], **options)


def subject_of(model: Any, X: Any) -> Subject:
    """X has rows like those to come, or is None."""
    check_is_fitted(model)
    if hasattr(model, "__gramian_subject__"):
        return model.__gramian_subject__()  # type: ignore[no-any-return]
    if not (is_regressor(model) or is_classifier(model) or hasattr(model, "decision_function")):
        raise ValueError(
            f"{type(model).__name__} predicts nothing to explain. Pass a classifier or a regressor."
        )
    foreign = hasattr(X, "columns") and not (isinstance(X, Table) or _centers(model) is not None)
    return (FrameSubject if foreign else EstimatorSubject)(model, X)


def _centers(model: Any) -> Rows | None:
    """The rows that a model holds, if they are in the user's own columns."""
    function = None if hasattr(model, "_table_encoder") else getattr(model, "function_", None)
    return getattr(function, "centers", None)


def thinned(rows: Rows) -> Rows:
    """At most some thousands of the rows, and some millions of cells."""
    count, width = (*rows.shape, 1)[:2]
    most = min(_MOST_CANDIDATES, max(64, 2**22 // width))
    return rows if count <= most else rows[np.random.default_rng(0).permutation(count)[:most]]


def as_matrix(rows: Rows) -> Matrix:
    if isinstance(rows, Table):
        columns = list(rows.columns.values())
        kind = np.float64 if all(cells.dtype.kind in "fiub" for cells in columns) else object
        return np.stack([cells.astype(kind) for cells in columns], axis=1)
    cells = rows.toarray() if sp.issparse(rows) else rows
    cells = cells[:, None] if cells.ndim == 1 else cells
    return np.asarray(cells, np.float64 if cells.dtype.kind in "fiub" else object)


def as_table(matrix: Matrix, form: Table) -> Table:
    """The inverse of `as_matrix`, for rows with the columns of `form`."""
    if matrix.dtype != object:
        return PackedTable(form.names, matrix)
    return Table(
        {
            name: cells.astype(np.float64 if like.dtype.kind in "fiub" else like.dtype)
            for (name, like), cells in zip(form.columns.items(), matrix.T, strict=True)
        }
    )


def typical_numbers(values: Floats) -> Floats:
    """The distinct values if they are few, and else quantiles that leave out the far ends."""
    present = values[~np.isnan(values)]
    if len(distinct := np.unique(present)) <= _GRID:
        return distinct
    # Those of the distinct values fill in where one value, such as 0, holds most of the rows.
    shares = np.linspace(0.02, 0.98, _GRID // 2 + 1)
    return np.union1d(*(np.quantile(own, shares, method="nearest") for own in (present, distinct)))
