"""How a fitted Auto model takes rows: by its encoder, in batches, within its resources."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gramian.auto import split
from gramian.auto.explain import AutoSubject
from gramian.auto.forecasting import forecast
from gramian.auto.forecasting.backtest import Replay
from gramian.auto.identifiers import KnownGroups
from gramian.auto.sample import exposure_in
from gramian.bounds import Certificate
from gramian.bounds.overlap import merged
from gramian.bounds.record import FitRecord, Grouping
from gramian.data.columns import Column
from gramian.data.table import Table
from gramian.kernels.structured.tables import Encoder
from gramian.runtime import Floats, Indices, Runtime

_BATCH_BYTES = 2**26
_RESOURCES = ("n_jobs", "memory_limit", "device", "verbose")


class TableModel(BaseEstimator):
    """A kernel estimator behind an encoder of raw tables."""

    encoder_: Encoder
    estimator_: Any
    feature_importances_: Floats
    holdout_rows_: Indices
    holdout_status_: str
    backtest_: Certificate | None
    strict: bool
    _timed: bool
    _latest: tuple[str, float] | None
    _copies: Indices
    _replay: Replay | None
    _known: KnownGroups | None
    _grouping: Grouping | None
    # The name of its column, or whether the fit was given one.
    _exposure: str | bool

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
        digests, grouping = self.training_digests_, self._grouping
        return FitRecord(
            merged(digests, self._known.digests) if self._known else digests,
            # Cleaned columns are hashed, so that another spelling cannot hide a row.
            read=lambda X: self.encoder_.read(X, *self._reading(), warn=False),
            trained=getattr(self.estimator_, "classes_", slice(None)),
            grouped=grouping is not None or getattr(self, "_holdout_groups", None) is not None,
            grouping=grouping,
            limited=self._limited,
            not_fixed="an Auto model learns its kernel and its scaling from the training rows",
        )

    def _limited(self, certificate: Certificate, rows: Table) -> Certificate:
        if self._exposure is True:
            raise ValueError(
                "The model was fitted with an exposure for each row, without which it predicts "
                "rates and not totals. Use model.recalibrate(X, y, exposure=...).certificate_, or "
                "fit it with the name of a column."
            )
        status = forecast.status_of(rows, self._timed, self._latest)
        return self._with_status(certificate, status)

    def _with_status(self, certificate: Certificate, status: str | None = None) -> Certificate:
        certificate = certificate.with_status(status or self.holdout_status_)
        if self._timed or not self._latest or certificate.status == "backtest":
            return certificate
        return replace(certificate, period=forecast.period(self.encoder_, self._latest[0]))

    def _judged_rows(self) -> Indices:
        """The positions in X of those that the certificate comes from."""
        held = np.setdiff1d(self.holdout_rows_, self._copies)
        return self._replay.places if self._replay else held

    def _example(self) -> Table:
        """A row that the model can read: it has only missing values."""
        check_is_fitted(self)
        cells = {column.name: np.array([None]) for column in self.encoder_.columns}
        return Table(cells | {column.name: np.ones(1) for column in self._exposure_columns()})

    def _exposure_columns(self) -> list[Column]:
        """What the model reads besides the columns of its encoder."""
        return [Column(self._exposure, "number")] if isinstance(self._exposure, str) else []

    def _exposure_in(self, X: Any, given: Any, count: int) -> Floats | float:
        """That of rows to predict. Without a column or a value, it is one unit."""
        if given is None and not isinstance(self._exposure, str):
            return 1.0
        return exposure_in(X, self._exposure_again(given), count)

    def _exposure_again(self, given: Any) -> Any:
        """The argument `exposure` for more rows, which must have one if the fit's did."""
        if given is not None and not self._exposure:
            raise ValueError("The model was fitted without an exposure, so it takes none now.")
        if given is None and self._exposure is True:
            raise ValueError("The model was fitted with an exposure. Give that of these rows too.")
        return self._exposure or None if given is None else given

    def _with_exposure(self, rows: Table, exposure: Floats | None) -> tuple[Self, Table]:
        """A model and cleaned rows that carry their exposure, for what only passes rows on."""
        if exposure is None:
            return self, rows
        model = copy.copy(self)
        model._exposure = name = max(rows.names, key=len) + " exposure"
        return model, Table({**rows.columns, name: exposure}, None, rows.typed)

    def _in_batches(self, X: Any, predict: Callable[[Table], Floats]) -> Floats:
        """`predict` takes encoded rows. Only the columns that it needs are read."""
        check_is_fitted(self)
        most_bytes = min(_BATCH_BYTES, self._runtime().spare // 4)
        relied = self.feature_importances_ if self.strict else None
        batches = self.encoder_.batches(X, most_bytes, *self._reading(), importances=relied)
        return np.concatenate([predict(self.encoder_.encode(cleaned)) for cleaned in batches])

    def _routed(self, rows: Table, scores: Callable[[Any, Table], Floats]) -> Floats:
        """The `scores` of encoded rows, each by the estimator that answers for its group."""
        if self._known is None or not (known := self._are_known(rows)).any():
            return scores(self._fitted_estimator(), rows)
        theirs = scores(self._fitted_estimator(self._known.estimator), rows[known])
        found = np.empty((len(rows), *theirs.shape[1:]))
        found[known] = theirs
        if not known.all():
            found[~known] = scores(self._fitted_estimator(), rows[~known])
        return found

    def _are_known(self, rows: Table) -> Any:
        return self._known and self._known.has(rows.column(self._known.feature))

    def _as_certified(self) -> Self:
        """The model that takes every group for a new one, and so has not seen the held-out rows."""
        model = copy.copy(self)
        model._known = None
        return model

    def _resources(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _RESOURCES}

    def _runtime(self) -> Runtime:
        return Runtime.from_options(**self._resources())

    def _fitted_estimator(self, fitted: Any = None) -> Any:
        """It, or else `estimator_`, with the resources that this model has now."""
        fitted = self.estimator_ if fitted is None else fitted
        # `set_params` would take longer than it does to predict a row.
        estimator = object.__new__(type(fitted))
        vars(estimator).update(vars(fitted) | self._resources())
        return estimator
