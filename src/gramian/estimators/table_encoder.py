"""The Auto models' reading of columns, as a step before any estimator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gramian.data.features import STANDARD, STRINGS
from gramian.data.frames import as_table, has_words_for_names
from gramian.data.rows import dense_numbers, require_filled
from gramian.data.table import Table
from gramian.estimators.pca import KernelPCA
from gramian.kernels import Tfidf
from gramian.kernels.structured.tables import Encoder
from gramian.rkhs import Function
from gramian.runtime import Floats

# A column of strings becomes so many principal components, which are found from so many rows.
_COMPONENTS, _MOST_STRINGS = 32, 1000
_BATCH_BYTES = 2**26


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a raw table into a matrix of numbers of like size, for any estimator.

    It reads columns as the Auto models do, and never looks at the target.

    | Column | Becomes |
    |---|---|
    | Number, boolean | Centred and scaled, with far values pulled in. A missing value is 0, and is flagged if the training rows had any |
    | Date, time | The same, and its phases in the year, the week and the day |
    | Category | A column for each of its 32 commonest levels; with more, also the level's frequency. An unseen level is all zeros |
    | Vector | Its numbers, centred, with one scale |
    | Text, sequence | Up to 32 principal components of a string kernel, with a total variance of 1 |
    | Identifier, constant | Nothing, with a warning |

    Attributes:
        columns_: The kind of each column, by name.
        n_features_in_: The number of columns.
        feature_names_in_: Their names, if those are words.

    Examples:
        >>> encoder = TableEncoder().fit({"age": [30, 41, None, 52], "job": ["a", "b", "c", "a"]})
        >>> encoder.get_feature_names_out().tolist()
        ['age:scaled', 'age:missing', 'job=a', 'job=b', 'job=c']
        >>> encoder.transform([{"job": "B", "age": 41}])
        array([[0., 0., 0., 1., 0.]])
    """  # noqa: E501

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find what each column is, and how to scale it.

        Args:
            X: A data frame, an array, a dict of columns or a list of dicts.
            y: Ignored.
        """
        table = as_table(_without_keys(X))
        require_filled(X.shape if isinstance(X, np.ndarray) else table.shape)
        if len(table) == 1:
            raise ValueError("X has 1 sample, and it takes two rows to tell what a column is.")
        encoder, cleaned = Encoder.fit_read(table)
        encoder = encoder.only(encoder.names(STANDARD + STRINGS))
        kernels = [Tfidf().on(name) for name in encoder.names(["text"])]
        kernels += encoder.string_kernels(["sequence"])
        sample = encoder.encode(cleaned[:: -(-len(table) // _MOST_STRINGS)])
        self._strings = [_components(kernel, sample) for kernel in kernels]
        self._encoder, self.n_features_in_ = encoder, len(encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if has_words_for_names(X):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        return self

    def transform(self, X: Any) -> Floats:
        """A row of float64 for each row. Columns are found by name, and others are ignored."""
        check_is_fitted(self)
        named = hasattr(self, "feature_names_in_")
        batches = self._encoder.batches(_without_keys(X), _BATCH_BYTES, named, type(self).__name__)
        return np.concatenate([self._numbers(self._encoder.encode(rows)) for rows in batches])

    def _numbers(self, encoded: Table) -> Floats:
        names = self._encoder.names(STANDARD)
        blocks = [dense_numbers(encoded.select(names))] if names else []
        return np.hstack([*blocks, *(function(encoded) for function in self._strings)])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The name of each output, such as "age:scaled" or "job=clerk"."""
        check_is_fitted(self)
        names = self._encoder.names(STANDARD)
        for function in self._strings:
            (column,) = function.centers.names
            names += [f"{column}:{index}" for index in range(function.coef.shape[1])]
        return np.array(names, dtype=object)

    @property
    def columns_(self) -> dict[str, str]:
        return {column.name: column.kind for column in self._encoder.columns}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """For skl2onnx, which asks this of a class that it does not know."""
        from gramian.export.pipelines import first_outputs

        return functools.partial(first_outputs, self)


def _without_keys(X: Any) -> Any:
    """One of SciPy's sparse formats is a dict, and would pass for columns by name."""
    return X.tocsr() if sp.issparse(X) else X


def _components(kernel: Any, encoded: Table) -> Function:
    strings = encoded.select(kernel.columns)
    pca = KernelPCA(min(_COMPONENTS, len(strings) - 1), kernel=kernel).fit(strings)
    return pca.function_ / (np.sqrt(pca.function_(strings).var(axis=0).sum()) or 1.0)
