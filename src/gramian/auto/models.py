"""`AutoClassifier` and `AutoRegressor`."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

import gramian.estimators as machines
from gramian.auto.calibration import Calibration
from gramian.auto.encoding import as_table
from gramian.auto.holdout import held_out_rows
from gramian.auto.importance import importances
from gramian.auto.recipe import learn_recipe
from gramian.bounds import certify, conformal_radius
from gramian.bounds.checks import group_codes, probability
from gramian.bounds.overlap import DIGESTS_KEPT, row_digests
from gramian.gram import as_kernel
from gramian.kernels.table import Table
from gramian.learning import diagnose
from gramian.runtime import Floats, Runtime


class _Auto(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        kernel: Any = None,
        *,
        model: str = "auto",
        holdout: float | str = "auto",
        delta: float = 0.05,
        rank: int | str | None = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        device: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.model = model
        self.holdout = holdout
        self.delta = delta
        self.rank = rank
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Hold rows out, learn a kernel and a model from the others, and certify that model."""
        probability("delta", self.delta)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        table, y = as_table(X), column_or_1d(y, warn=True)
        groups = None if groups is None else group_codes(groups, len(y))
        held = held_out_rows(len(y), self.holdout, groups, rng)
        kept = np.delete(np.arange(len(y)), held)
        answers = self._answers(y)
        shared = {
            name: getattr(self, name) for name in ("n_jobs", "memory_limit", "device", "verbose")
        }
        start = None if self.kernel is None else as_kernel(self.kernel)
        with Runtime.from_options(**shared) as runtime:
            recipe = learn_recipe(table[kept], self._targets(answers[kept]), start, runtime, rng)
        self.encoder_, self.kernel_ = recipe.encoder, recipe.kernel
        rows = self.encoder_.transform(table[kept])
        rank = (None if len(rows) <= 50_000 else 3000) if self.rank == "auto" else self.rank
        machine = self._machine(recipe.alpha).set_params(kernel=self.kernel_, rank=rank, **shared)
        self.estimator_ = machine.fit(rows, answers[kept])
        self._calibrate(rows, answers[kept], rng)
        self.plan_ = machine.plan_
        self.columns_ = {column.name: column.kind for column in self.encoder_.columns}
        self.feature_names_in_ = np.array(table.names, object)
        self.n_features_in_ = table.shape[1]
        self.feature_importances_ = importances(self._scores, self.encoder_, rows, rng)
        self.diagnosis_ = diagnose(self.kernel_, rows)
        self.choices_ = (f"{type(machine).__name__}: {self.plan_}.",)
        self.training_digests_ = row_digests(table[kept])[:DIGESTS_KEPT]
        self.holdout_rows_, self.certificate_ = held, None
        self.holdout_groups_ = None if groups is None else groups[held]
        self.holdout_scores_ = np.empty(0)
        if len(held):
            self.certificate_ = certify(
                self, table[held], y[held], self.delta, groups=self.holdout_groups_
            )
            self.holdout_scores_ = self._misfits(table[held], answers[held])
        return self

    def _encoded(self, X: Any) -> Table:
        check_is_fitted(self)
        return self.encoder_.transform(as_table(X))  # type: ignore[no-any-return]

    def _radius(self, coverage: float) -> float:
        check_is_fitted(self)
        if not len(self.holdout_scores_):
            raise ValueError("Intervals and sets need held-out rows, and this fit had none.")
        radius = conformal_radius(self.holdout_scores_, coverage, groups=self.holdout_groups_)
        if np.isinf(radius):
            warnings.warn(f"Too few rows were held out to cover {coverage:.4g}.", stacklevel=3)
        return radius


class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    """A classifier for a raw table, with a learned kernel and a certificate."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with one column for each of `classes_`."""
        rows = self._encoded(X)
        shares = np.zeros((len(rows), len(self.classes_)))
        shares[:, self.estimator_.classes_] = self.calibration_(self._scores(rows))
        return shares

    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """For each row and each of `classes_`, whether the class is in the row's conformal set."""
        return -self.predict_proba(X) <= self._radius(coverage)

    def _answers(self, y: Any) -> Any:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return codes

    def _targets(self, codes: Any) -> Floats:
        return np.asarray(codes[:, None] == np.unique(codes), np.float64)

    def _machine(self, alpha: float) -> Any:
        if self.model == "svm":
            return machines.SVC(C=1 / alpha)
        return (
            machines.KernelFDA()
            if self.model == "fda"
            else machines.KernelRidgeClassifier(alpha=alpha)
        )

    def _scores(self, rows: Table, machine: Any = None) -> Floats:
        scores = (machine or self.estimator_).decision_function(rows)
        return np.asarray(np.c_[-scores, scores] if scores.ndim == 1 else scores)

    def _calibrate(self, rows: Table, codes: Any, rng: np.random.Generator) -> None:
        order = rng.permutation(len(rows))[:5000]
        new, known = np.split(order, [len(order) // 4])
        machine = clone(self.estimator_).fit(rows[known], codes[known])
        new = new[np.isin(codes[new], machine.classes_)]
        self.calibration_ = Calibration.fit(
            self._scores(rows[new], machine), np.searchsorted(machine.classes_, codes[new])
        )

    def _misfits(self, table: Table, codes: Any) -> Floats:
        return -self.predict_proba(table)[np.arange(len(codes)), codes]


class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    """A regressor for a raw table, with a learned kernel and a certificate."""

    def predict(self, X: Any) -> Floats:
        """The expected target of each row."""
        return self._scores(self._encoded(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """The lower and upper end of each row's conformal interval, as two columns."""
        return self.predict(X)[:, None] + self._radius(coverage) * np.array([-1, 1])

    def _answers(self, y: Any) -> Any:
        return np.asarray(y, np.float64)

    def _targets(self, values: Any) -> Floats:
        return np.asarray(values[:, None])

    def _machine(self, alpha: float) -> Any:
        if self.model == "fda":
            raise ValueError('model="fda" is for classes.')
        return machines.SVR() if self.model == "svm" else machines.KernelRidge(alpha=alpha)

    def _scores(self, rows: Table) -> Floats:
        return np.asarray(self.estimator_.predict(rows))

    def _calibrate(self, rows: Table, values: Any, rng: np.random.Generator) -> None:
        pass

    def _misfits(self, table: Table, values: Any) -> Floats:
        return np.asarray(np.abs(self.predict(table) - values))
