"""Support vector classifiers, with one SVM for each pair of classes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gramian.bounds.record import FitRecord
from gramian.compiler.spans import spans
from gramian.distributed.predictions import ScoredClassifier, lazily
from gramian.estimators.svm import voting
from gramian.estimators.svm.base import SupportVectorMachine, checked_C, checked_nu
from gramian.estimators.svm.pairs import FOLDS, solve_pairs
from gramian.estimators.svm.space import Solution, Space
from gramian.fitting import inputs
from gramian.fitting.labels import best_class, class_factors, classes_of
from gramian.fitting.training import Training
from gramian.gram import Gram
from gramian.runtime import Floats, Indices
from gramian.solvers.svm import formulations as svm
from gramian.solvers.svm.qp import Stopping

# The most that the pairs' scores take at once during prediction.
_SCORE_BYTES = 2**27


def _gives_probabilities(model: Any) -> bool:
    if not model._calibrated:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(repr=False, eq=False, kw_only=True)
class PairwiseClassifier(ScoredClassifier, SupportVectorMachine):
    probability: bool = False
    class_weight: Mapping[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False

    _read_targets: ClassVar[Callable[[Any], Any]] = staticmethod(inputs.read_labels)
    _output_bytes: ClassVar[int] = 40

    def _function_count(self, outputs: int) -> int:
        return outputs * (outputs - 1) // 2

    @property
    def _calibrated(self) -> bool:
        return self.probability

    def _solve(
        self, Cs: Sequence[float], gram: Gram, signs: Floats, weights: Floats, stop: Stopping
    ) -> list[svm.Dual]:
        return svm.classify(gram, signs, weights, Cs, stop)

    def _check(self, totals: Floats) -> None:
        """Refuse arguments that do not suit classes of these total weights."""

    def _space(self, training: Training, fits: int = 1) -> Space:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(
                f"decision_function_shape must be 'ovr' or 'ovo', not "
                f"{self.decision_function_shape!r}."
            )
        self.classes_ = classes_of(training.shards, self._output_bytes)[0]
        return Space(training, self._codes(training), fits)

    def _codes(self, training: Training) -> Indices:
        codes: Indices = self.classes_.searchsorted(training.shards.whole.targets)
        return codes

    def _solutions(
        self, space: Space, weights: Floats, Cs: Sequence[float], stop: Stopping
    ) -> list[Solution]:
        codes, kept = self._codes(space.training), weights > 0
        totals = np.bincount(codes, weights).astype(np.float64)
        present = np.flatnonzero(totals)
        classes, factors = self.classes_[present], np.zeros(len(totals))
        if len(classes) < 2:
            raise ValueError(
                f"A fold leaves only 1 class, {classes.tolist()[0]!r}, to train on. Use fewer "
                "folds, or a cv that stratifies."
            )
        factors[present] = class_factors(self.class_weight, classes, totals[present])
        self._check(totals * factors)
        members, folds = [np.flatnonzero((codes == code) & kept) for code in present], None
        if self.probability:
            folds = np.zeros(len(codes), np.intp)
            folds[kept] = check_random_state(self.random_state).permutation(kept.sum())
            for rows in members:
                folds[rows] = folds[rows].argsort().argsort() % FOLDS
        solve = functools.partial(self._solve, Cs)
        solutions = solve_pairs(solve, space, members, weights * factors[codes], folds, stop)
        for solution in solutions:
            solution.attributes.update(classes_=classes, class_weight_=factors[present])
        return solutions

    def _tallied(self, X: Any, tally: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """What `tally` makes of the pairs' scores, which are many, a batch of rows at a time."""
        rows, runtime = self._rows(X), self._runtime()
        room = min(_SCORE_BYTES, runtime.spare // 2)
        batches = spans(rows.shape[0], max(64, room // (24 * len(self.classes_) ** 2)))
        with runtime:
            return np.concatenate([tally(self.function_(rows[span], runtime)) for span in batches])

    def _votes(self, scores: Floats) -> Floats:
        return scores if scores.ndim == 1 else voting.votes(scores, len(self.classes_))

    @lazily
    def decision_function(self, X: Any) -> Floats:
        """A score for each class, or each pair ("ovo"). For two classes, one: + is the second."""
        if self.decision_function_shape == "ovo":
            return self._values(X)
        return self._tallied(X, self._votes)

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The class that wins the most pairs. A tie goes to the larger summed margin."""
        return self._tallied(X, lambda scores: best_class(self._votes(scores), self.classes_))

    @available_if(_gives_probabilities)
    @lazily
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. The largest is that of `predict`."""
        self._require_fitted()
        if not len(self.probA_):
            raise ValueError("This model was fitted with probability=False. Fit it again.")

        def couple(scores: Floats) -> Floats:
            scores = scores if scores.ndim == 2 else -scores[:, None]
            return voting.probabilities(scores, -self.probA_, len(self.classes_))

        return self._tallied(X, couple)

    @available_if(_gives_probabilities)
    @lazily
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        logarithms: Floats = np.log(self.predict_proba(X))
        return logarithms


@dataclass(repr=False, eq=False, kw_only=True)
class SVC(PairwiseClassifier):
    """Minimises ||f||^2 / 2 + C sum w_i max(0, 1 - y_i (f(x_i) + b)) for each pair of classes.

    Args:
        C: The penalty on rows inside the margin. Infinity allows none there: a hard margin.
        probability: Whether to calibrate `predict_proba`, on five folds.
        class_weight: A factor for each label, or "balanced" to give the classes equal weight.
        decision_function_shape: "ovr" for a score for each class, "ovo" for one for each pair.
        break_ties: Accepted for scikit-learn's sake. Ties always go to the larger summed margin.

    Examples:
        >>> model = SVC(kernel="linear", C=10).fit([[0], [1], [3], [4]], list("aabb"))
        >>> model.decision_function([[0], [2.5]]).round(3), model.support_.tolist()
        (array([-2. ,  0.5]), [1, 2])
    """

    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        return self._fit(X, y, sample_weight, checked_C(self.C))

    def __gramian_record__(self) -> FitRecord:
        record, reason = super().__gramian_record__(), None
        if self.class_weight == "balanced":
            reason = "class_weight='balanced' depends on every training row. Give fixed weights"
        elif self.plan_.rank is not None:
            reason = "the landmarks depend on rows other than the support vectors. Use rank=None"
        elif not self.plan_.converged:
            reason = "the solver did not converge, and the bound is about the optimum"
        return replace(record, not_compressed=reason)


@dataclass(repr=False, eq=False, kw_only=True)
class NuSVC(PairwiseClassifier):
    """`SVC` with `nu` in the place of C.

    Args:
        nu: At most this share of rows lies inside the margin, and at least this share supports f.
            Unequal classes limit it. "auto" is 0.5, or for a pair that allows less, the nu that
            C=1 leads to.
    """

    nu: float | str = "auto"

    _easing: ClassVar[str] = "raise nu (classes that overlap more than it allows have no margin)"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        return self._fit(X, y, sample_weight, 1.0)

    def _check(self, totals: Floats) -> None:
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu != "auto" and checked_nu(self.nu) > largest * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: these class sizes allow at most "
                f"{largest:.4g}, not {self.nu}. Lower nu, or pass class_weight='balanced'."
            )

    def _solve(
        self, Cs: Sequence[float], gram: Gram, signs: Floats, weights: Floats, stop: Stopping
    ) -> list[svm.Dual]:
        largest = 2 * min(weights[signs > 0].sum(), weights[signs < 0].sum()) / weights.sum()
        if self.nu == "auto" and largest < 0.5:
            return svm.classify(gram, signs, weights, Cs, stop)
        # A fold may be a little less balanced than the whole.
        nu = min(0.5 if self.nu == "auto" else float(self.nu), largest)
        return [svm.classify_nu(gram, signs, weights, nu, stop)]
