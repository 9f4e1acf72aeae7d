"""How a fitted Auto model takes rows: by its encoder, in batches, within its resources."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gramian.auto import split
from gramian.auto.explain import AutoSubject
from gramian.bounds.record import FitRecord
from gramian.data.table import Table
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Floats, Runtime

_BATCH_BYTES = 2**26
_RESOURCES = ("n_jobs", "memory_limit", "device", "verbose")


class TableModel(BaseEstimator):
    """A kernel estimator behind an encoder of raw tables."""

    encoder_: Encoder
    estimator_: Any
    feature_importances_: Floats
    strict: bool

    def __sklearn_is_fitted__(self) -> bool:
        return "plan_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.string = accepted.sparse = True
        return tags

    def __gramian_subject__(self) -> AutoSubject:
        return AutoSubject(self)

    def _note_columns(self, X: Any) -> None:
        self.n_features_in_ = len(self.encoder_.columns)
        if split.has_names(X):
            self.feature_names_in_ = np.array([c.name for c in self.encoder_.columns], dtype=object)

    def _reading(self) -> tuple[bool, str]:
        """How the encoder finds the columns of new rows, and what it calls this model."""
        return hasattr(self, "feature_names_in_"), type(self).__name__

    def __gramian_record__(self) -> FitRecord:
        check_is_fitted(self)
        return FitRecord(
            self.training_digests_,
            # Cleaned columns are hashed, so that another spelling cannot hide a row.
            read=lambda X: self.encoder_.read(X, *self._reading(), warn=False),
            trained=getattr(self.estimator_, "classes_", slice(None)),
            not_fixed="an Auto model learns its kernel and its scaling from the training rows",
        )

    def _example(self) -> Table:
        """A row that the model can read: it has only missing values."""
        check_is_fitted(self)
        return Table({column.name: np.array([None]) for column in self.encoder_.columns})

    def _in_batches(self, X: Any, predict: Callable[[Table], Floats]) -> Floats:
        """`predict` takes encoded rows. Only the columns that it needs are read."""
        check_is_fitted(self)
        most_bytes = min(_BATCH_BYTES, self._runtime().spare // 4)
        relied = self.feature_importances_ if self.strict else None
        batches = self.encoder_.batches(X, most_bytes, *self._reading(), importances=relied)
        return np.concatenate([predict(self.encoder_.encode(cleaned)) for cleaned in batches])

    def _resources(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _RESOURCES}

    def _runtime(self) -> Runtime:
        return Runtime.from_options(**self._resources())

    def _fitted_estimator(self) -> Any:
        """`estimator_`, with the resources that this model has now."""
        # `set_params` would take longer than it does to predict a row.
        estimator = object.__new__(type(self.estimator_))
        vars(estimator).update(vars(self.estimator_) | self._resources())
        return estimator
