"""Support vector classifiers, with one machine for each pair of classes."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gramian.estimators import inputs, voting
from gramian.estimators.labels import best_class, class_factors, classes_of
from gramian.estimators.lazy import ScoredClassifier, lazily
from gramian.estimators.machines import Space, SupportVectorMachine, share
from gramian.gram import Gram
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import positive
from gramian.runtime.spans import spans
from gramian.solvers import svm

_FOLDS = 5
# The most that the pairs' scores take at once during prediction.
_SCORE_BYTES = 2**27


def _gives_probabilities(model: Any) -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(repr=False, eq=False, kw_only=True)
class _Classifier(ScoredClassifier, SupportVectorMachine):
    probability: bool = False
    class_weight: Mapping[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False

    def _solve(self, gram: Gram, signs: Floats, weights: Floats, stop: svm.Stopping) -> svm.Machine:
        raise NotImplementedError

    def _check(self, totals: Floats) -> None:
        """Refuse arguments that do not suit classes of these total weights."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as repeats of its row."""
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(
                f"decision_function_shape must be 'ovr' or 'ovo', not "
                f"{self.decision_function_shape!r}."
            )
        with (
            self._fitting(X, y, sample_weight, inputs.read_labels) as training,
            self._stopping(training) as stop,
        ):
            rows = training.shards.whole
            self.classes_, totals = classes_of(training.shards, 40)
            self.class_weight_ = class_factors(self.class_weight, self.classes_, totals)
            self._check(totals * self.class_weight_)
            codes = self.classes_.searchsorted(rows.targets)
            members = [np.flatnonzero(codes == code) for code in range(len(totals))]
            pairs = list(itertools.combinations(members, 2))
            largest = sum(sorted(map(len, members))[-2:])
            space = Space(training, len(pairs) + self.probability, largest)
            weights = rows.weights * self.class_weight_[codes]
            machines = self._solve_pairs(space, pairs, weights, stop)
            self._keep_pairs(space, pairs, machines, codes)
        return self

    def _solve_pairs(
        self,
        space: Space,
        pairs: list[tuple[Indices, Indices]],
        weights: Floats,
        stop: svm.Stopping,
    ) -> list[svm.Machine]:
        # As in scikit-learn, a positive score is for the first class, or the second of only two.
        sign = 1.0 if len(pairs) > 1 else -1.0
        inner = stop if len(pairs) == 1 else dataclasses.replace(stop, report=lambda done: None)
        if self.probability:
            order = check_random_state(self.random_state).permutation(len(weights))
        machines: list[svm.Machine] = []
        slopes: list[float] = []

        def solve(pair: tuple[Indices, Indices]) -> tuple[svm.Machine, float]:
            chosen = np.concatenate(pair)
            signs = np.repeat([sign, -sign], [len(side) for side in pair])
            gram = space.gram.take(chosen)
            machine = self._solve(gram, signs, weights[chosen], inner)
            if not self.probability:
                return machine, 0.0
            folds = np.concatenate([order[side].argsort().argsort() % _FOLDS for side in pair])
            margins = self._held_out_margins(gram, signs, weights[chosen], folds, machine, inner)
            return machine, voting.sigmoid_slope(margins, weights[chosen])

        def collect(_: object, result: tuple[svm.Machine, float]) -> None:
            machines.append(result[0])
            slopes.append(result[1])
            stop.report(len(machines) / len(pairs))

        space.gram.runtime.run(solve, pairs, collect)
        self.probA_ = -np.array(slopes if self.probability else [])
        self.probB_ = 0 * self.probA_
        return machines

    def _held_out_margins(
        self,
        gram: Gram,
        signs: Floats,
        weights: Floats,
        folds: Indices,
        whole: svm.Machine,
        stop: svm.Stopping,
    ) -> Floats:
        scores = np.empty(len(signs))
        for fold in np.unique(folds):
            held, used = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(np.unique(signs[used])) == 2:
                machine = self._solve(gram.take(used), signs[used], weights[used], stop)
            else:  # A class of one row cannot be held out.
                machine, used = whole, np.arange(len(signs))
            scores[held] = gram.take(held, used).matmul(machine.coef) + machine.intercept
        return signs * scores

    def _keep_pairs(
        self,
        space: Space,
        pairs: list[tuple[Indices, Indices]],
        machines: list[svm.Machine],
        codes: Indices,
    ) -> None:
        count = len(self.classes_)
        first, second = np.triu_indices(count, 1)
        values = np.concatenate([machine.coef for machine in machines])
        used = np.flatnonzero(values)
        rows = np.concatenate([side for pair in pairs for side in pair])[used]
        columns = np.repeat(np.arange(len(pairs)), [len(m.coef) for m in machines])[used]
        # Sorted by class, the centres of one tile take part in few of the machines.
        support = np.flatnonzero(np.bincount(rows))
        support = support[np.argsort(codes[support], kind="stable")]
        places = np.empty(len(codes), np.intp)
        places[support] = np.arange(len(support))
        self.n_support_ = np.bincount(codes[support], minlength=count).astype(np.int32)
        self.n_iter_ = np.array([max(1, machine.steps) for machine in machines])
        self.dual_coef_ = np.zeros((count - 1, len(support)))
        rivals = np.where(codes[rows] == first[columns], second[columns] - 1, first[columns])
        self.dual_coef_[rivals, places[rows]] = values[used]
        coef = self.dual_coef_[0]
        if count > 2:
            shape = len(support), len(pairs)
            coef = sp.csr_array((values[used], (places[rows], columns)), shape=shape)
        self._keep(space, machines, support, coef)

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
class SVC(_Classifier):
    """Minimises ||f||^2 / 2 + C sum w_i max(0, 1 - y_i (f(x_i) + b)) for each pair of classes.

    Args:
        C: The price of rows inside the margin.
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

    def _solve(self, gram: Gram, signs: Floats, weights: Floats, stop: svm.Stopping) -> svm.Machine:
        return svm.classify(gram, signs, positive("C", self.C) * weights, stop)


@dataclass(repr=False, eq=False, kw_only=True)
class NuSVC(_Classifier):
    """`SVC` with `nu` in the place of C.

    Args:
        nu: At most this share of rows lies inside the margin, and at least this share supports f.
            Unequal classes limit it. "auto" is 0.5, or for a pair that allows less, the nu that
            C=1 leads to.
    """

    nu: float | str = "auto"

    _easing: ClassVar[str] = "raise nu (classes that overlap more than it allows have no margin)"

    def _check(self, totals: Floats) -> None:
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu != "auto" and share(self.nu) > largest * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: these class sizes allow at most "
                f"{largest:.4g}, not {self.nu}. Lower nu, or pass class_weight='balanced'."
            )

    def _solve(self, gram: Gram, signs: Floats, weights: Floats, stop: svm.Stopping) -> svm.Machine:
        largest = 2 * min(weights[signs > 0].sum(), weights[signs < 0].sum()) / weights.sum()
        if self.nu == "auto" and largest < 0.5:
            return svm.classify(gram, signs, weights, stop)
        # A fold may be a little less balanced than the whole.
        nu = min(0.5 if self.nu == "auto" else float(self.nu), largest)
        return svm.classify_nu(gram, signs, weights, nu, stop)
