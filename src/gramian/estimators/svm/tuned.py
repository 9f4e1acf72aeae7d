"""Support vector machines that choose C and their kernel by cross-validation."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from gramian.data.cautions import warn
from gramian.estimators.svm.base import SupportVectorMachine, checked_C
from gramian.estimators.svm.space import Space
from gramian.estimators.svm.svc import SVC, PairwiseClassifier
from gramian.estimators.svm.svr import SVR, TubeRegressor
from gramian.fitting import choice
from gramian.fitting.folds import Folds, results_table
from gramian.fitting.training import Training
from gramian.kernels.notation.spec import NAMES_WITH_GAMMA, gamma_value
from gramian.runtime import Floats
from gramian.runtime.arguments import real
from gramian.solvers.plan import Plan
from gramian.solvers.shards import Shards
from gramian.solvers.svm.qp import side_by_side

_CS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_GAMMA_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)
# A default grid grows past its edge by this factor, up to so many times.
_GROWTH, _MOST_GROWTHS = 3.0, 8
# The default epsilon, as a share of the standard deviation of y.
_EPSILON = 0.1
# The most that one fold's scores may take, if they are to be computed ahead of the scorer.
_KNOWN_BYTES = 2**26

Setting = dict[str, Any]
# Values of C, and the settings of all else.
Grid = tuple[list[float], list[Setting]]


class _Trial(SupportVectorMachine):
    """A model of one fold, which already knows its values on the rows that score it."""

    _held: Any = None
    _known: Floats

    def _record(self, plan: Plan, remedy: str = "") -> None:
        self.plan_ = plan

    def _values(self, X: Any) -> Floats:
        return self._known.copy() if X is self._held else super()._values(X)


class _TrialSVC(_Trial, SVC):
    def _tallied(self, X: Any, tally: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        return tally(self._values(X)) if X is self._held else super()._tallied(X, tally)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        # scikit-learn's checks of the labels would take as long as solving did.
        return float(np.average(self.predict(X) == y, weights=sample_weight))


class _TrialSVR(_Trial, SVR):
    pass


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise ValueError(f"{name} must be a list of the values to try, or None, not {values!r}.")
    return listed


def _beyond(values: list[float], best: float) -> float | None:
    return {values[0]: best / _GROWTH, values[-1]: best * _GROWTH}.get(best)


def _takes_gamma(kernel: Any) -> bool:
    return kernel is None or (isinstance(kernel, str) and kernel in NAMES_WITH_GAMMA)


@dataclass(repr=False, eq=False, kw_only=True)
class _Tuned(SupportVectorMachine):
    Cs: Sequence[float] | None = None
    gammas: Sequence[float | str] | None = None
    kernels: Sequence[Any] | None = None
    cv: Any = 5
    scoring: Any = None

    _final: ClassVar[type[SVC | SVR]]
    _trial: ClassVar[type[_Trial]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every setting on every fold, and fit the best to all rows.

        Weights count in the scores too. `groups` keeps the rows of one group in one fold.
        """
        kernels = [self.kernel] if self.kernels is None else _listed("kernels", self.kernels)
        self._check_kernels(kernels)
        reader = self._with(self._trial, {"kernel": kernels[0]})
        with reader._fitting(X, y, sample_weight, self._read_targets) as training:
            search, grid = self._resolved(training), self._grid(kernels, training)
            folds = Folds(reader, self.cv, self.scoring, X, y, sample_weight, groups, training)
            try:
                params, table = search._explore(reader, training, folds, grid)
            except AttributeError as error:
                if "predict_proba" not in str(error) or getattr(search, "probability", True):
                    raise
                search.set_params(probability=True)
                params, table = search._explore(reader, training, folds, grid)
        results, best, score = results_table(params, table)
        model = search._with(self._final, params[best]).fit(X, y, sample_weight)
        for name in [name for name in vars(self) if _is_fitted(name)]:
            delattr(self, name)
        self.__dict__.update(
            {name: value for name, value in vars(model).items() if _is_fitted(name)}
        )
        if isinstance(model, SVR):
            self.epsilon_ = model.epsilon
        self.cv_results_, self.best_index_, self.n_splits_ = results, best, len(folds)
        self.best_params_, self.best_score_, self.C_ = params[best], score, params[best]["C"]
        return self

    def _resolved(self, training: Training) -> Self:
        """A copy whose arguments are all as the fits take them."""
        return copy.copy(self)

    def _explore(
        self, reader: _Trial, training: Training, folds: Folds, grid: Grid | None
    ) -> tuple[list[Setting], list[list[Any]]]:
        """The settings that were tried, and their scores on each fold."""
        params: list[Setting] = []
        table: list[list[Any]] = []
        for _ in range(1 + _MOST_GROWTHS):
            if grid is None:
                break
            Cs, settings = grid
            scores = self._search(reader, training, folds, settings, sorted(set(Cs)))
            for C, (place, setting) in itertools.product(Cs, enumerate(settings)):
                params.append({"C": C} | setting)
                table.append([scores[place, C, fold] for fold in range(len(folds))])
            results, best, _ = results_table(params, table)
            ranks = next(column for key, column in results.items() if key.startswith("rank_"))
            grid = self._beyond_edge(params, params[best]) if sum(ranks == 1) == 1 else None
        return params, table

    def _beyond_edge(self, tried: list[Setting], best: Setting) -> Grid | None:
        """The next settings, if the best one is on an edge of a default grid."""
        alike = [setting for setting in tried if setting.get("kernel") is best.get("kernel")]
        Cs, rest = sorted({own["C"] for own in alike}), {k: best[k] for k in best if k != "C"}
        near = [rest]
        if self.gammas is None and "gamma" in best and not self._fixes_gamma():
            gammas = sorted({own["gamma"] for own in alike})
            if beyond := _beyond(gammas, best["gamma"]):
                return Cs, [rest | {"gamma": beyond}]
            place = gammas.index(best["gamma"])
            near = [rest | {"gamma": gamma} for gamma in gammas[place - 1 : place + 2]]
        return ([beyond], near) if self.Cs is None and (beyond := _beyond(Cs, best["C"])) else None

    def _check_kernels(self, kernels: list[Any]) -> None:
        if self.kernels is not None:
            if not (isinstance(self.kernel, str) and self.kernel == _Tuned.kernel):
                raise ValueError("kernel would have no effect beside kernels. Put it in that list.")
            if any(map(choice.is_precomputed, kernels)):
                raise ValueError("A precomputed matrix is one kernel: pass kernel='precomputed'.")
        if self.gammas is not None and self._fixes_gamma():
            raise ValueError("gamma would have no effect beside gammas. Put it in that list.")
        if self.gammas is not None and not any(map(_takes_gamma, kernels)):
            raise ValueError(
                "gammas would have no effect: it goes with names such as kernel='rbf'. To search "
                "a kernel's own parameters, list the kernels, as in kernels=[RBF(1), RBF(2)]."
            )

    def _fixes_gamma(self) -> bool:
        return not (isinstance(self.gamma, str) and self.gamma == _Tuned.gamma)

    def _grid(self, kernels: list[Any], training: Training) -> Grid:
        Cs = [C * self._unit_of_C(training) for C in _CS]
        if self.Cs is not None:
            Cs = [checked_C(C, "Each of Cs") for C in _listed("Cs", self.Cs)]
        return Cs, self._settings(kernels, training)

    def _unit_of_C(self, training: Training) -> float:
        return 1.0

    def _settings(self, kernels: list[Any], training: Training) -> list[Setting]:
        """All but C, in the order of scikit-learn's grids."""
        whole, places = training.shards.whole, []
        for kernel in kernels:
            setting = {} if self.kernels is None else {"kernel": kernel}
            if not _takes_gamma(kernel):
                places.append((0, setting))
                continue
            if self._fixes_gamma():
                gammas: list[Any] = [self.gamma]
            elif self.gammas is None:
                centre = gamma_value(kernel or "rbf", "scale", whole.rows, whole.weights)
                gammas = [factor * centre for factor in _GAMMA_FACTORS]
            else:
                gammas = _listed("gammas", self.gammas)
                gammas = [g if isinstance(g, str) else real("Each of gammas", g, 0) for g in gammas]
            places += [(place, {"gamma": gamma} | setting) for place, gamma in enumerate(gammas)]
        return [setting for _, setting in sorted(places, key=lambda pair: pair[0])]

    def _with(self, kind: type[Any], setting: Setting) -> Any:
        """An unfitted SVM with this setting, and with the other arguments of the search."""
        names = {field.name for field in dataclasses.fields(kind)}
        params = {name: value for name, value in self.get_params(False).items() if name in names}
        if self.kernels is not None and not choice.takes_settings(setting["kernel"]):
            params = {name: value for name, value in params.items() if name not in choice.SETTINGS}
        return kind(**params | setting)

    def _search(
        self,
        reader: _Trial,
        training: Training,
        folds: Folds,
        settings: list[Setting],
        Cs: list[float],
    ) -> dict[tuple[int, float, int], Any]:
        """The score for each setting's position, C and fold."""
        scores: dict[tuple[int, float, int], Any] = {}
        unconverged, total = 0, len(settings) * len(Cs) * len(folds)
        jobs: list[tuple[int, int, _Trial, Space]] = []

        def solve(job: tuple[int, int, _Trial, Space]) -> list[_Trial]:
            return _trials(*job[1:], folds, Cs)

        def score(job: tuple[int, int, _Trial, Space], trials: list[_Trial]) -> None:
            nonlocal unconverged
            for C, trial in zip(Cs, trials, strict=True):
                scores[job[0], C, job[1]] = folds.score(trial, job[1], trial._held)
                unconverged += not trial.plan_.converged
            report(len(scores) / total)

        def work_off() -> None:
            if jobs:
                side_by_side(jobs[0][3].gram, jobs[0][3].largest).run(solve, jobs, score)
                jobs.clear()

        with training.runtime.progress("Searching") as report:
            for place, setting in enumerate(settings):
                for model, own, served in self._trainings(reader, setting, training, folds):
                    # Folds that leave threads idle wait for those of one more matrix.
                    spaces = {id(job[3]) for job in jobs}
                    filled = len(jobs) % training.runtime.threads == 0
                    if filled or len(spaces) > 1 or not jobs[0][3].fits_twice():
                        work_off()
                    space = model._space(own, 1 + len(served) * len(Cs))
                    jobs += [(place, fold, model, space) for fold in served]
                    del space
            work_off()
        if unconverged:
            warn(
                f"{unconverged:,} of the {total:,} fits in {type(self).__name__}'s search did not "
                "converge, so their scores may be too low. Standardise the columns, lower the "
                "largest of Cs, or raise max_iter.",
                ConvergenceWarning,
            )
        return scores

    def _trainings(
        self, reader: _Trial, setting: Setting, training: Training, folds: Folds
    ) -> Iterable[tuple[_Trial, Training, Sequence[int]]]:
        """A model, its rows and kernel, and the folds that have this kernel."""

        def begun(shards: Shards) -> tuple[_Trial, Training]:
            model = self._with(self._trial, setting)
            vars(model).update({k: v for k, v in vars(reader).items() if _is_fitted(k)})
            return model, model._training(shards, training.kept, True)

        model, shared = begun(training.shards)
        if not model.kernel_from_data_:
            yield model, shared, range(len(folds))
            return
        # The rows that score a fold must have no say in its kernel.
        for fold, weights in enumerate(folds.weights):
            model, own = begun(Shards(dataclasses.replace(training.shards.whole, weights=weights)))
            yield model, own, [fold]


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _trials(fold: int, model: _Trial, space: Space, folds: Folds, Cs: list[float]) -> list[_Trial]:
    solutions = model._solutions(space, folds.weights[fold], Cs, model._stopping(space))
    trials = [copy.copy(model) for _ in Cs]
    for trial, C, solution in zip(trials, Cs, solutions, strict=True):
        trial.__dict__["C"] = C
        trial._keep(space, solution)
    rows = folds.scored_rows[fold]
    size = 0 if rows is None else 8 * len(rows) * len(Cs) * len(solutions[0].duals)
    if rows is not None and size <= min(_KNOWN_BYTES, space.training.runtime.spare // 16):
        held = folds.held_out(fold)
        for trial, values in zip(trials, space.values(rows, solutions), strict=True):
            trial._held, trial._known = held, values
    return trials


@dataclass(repr=False, eq=False, kw_only=True)
class SVCCV(_Tuned, PairwiseClassifier):
    """`SVC` with the C and the gamma, or the kernel, that score best in cross-validation.

    It gives the scores of `GridSearchCV` much sooner, since all folds and values of C share one
    matrix of kernel values, and each C starts from the solution for the last. While the best
    setting is on an edge of a default grid, the grid grows past that edge.

    Args:
        Cs: The values of C. By default 0.1, 0.3, 1, 3, 10, 30 and 100.
        gammas: Those of gamma, for the kernel names that take one. By default 0.1, 0.3, 1, 3 and
            10 times what "scale" stands for on all the rows. Setting `gamma` tries that alone.
        kernels: Kernels to try in the place of `kernel`, in any of its forms.
        cv: The number of folds, a splitter of scikit-learn, or pairs of training and test rows.
        scoring: As in `GridSearchCV`; by default `score`. Of several, the first decides. One that
            needs probabilities gets them, as with `probability=True`.

    Attributes:
        best_params_: The best setting, at which the model is then fitted to all rows. The first
            wins a tie. Its C is also in `C_`.
        best_score_: Its mean score, which having been chosen flatters it a little.
        cv_results_: Every setting with its scores, under the keys of `GridSearchCV`.

    Examples:
        >>> X, y = [[k] for k in range(24)], [0] * 8 + [1] * 8 + [0] * 8
        >>> model = SVCCV(Cs=[0.01, 10], kernels=["linear", "RBF(6)"], cv=4).fit(X, y)
        >>> model.best_params_, model.predict([[12], [22]])
        ({'C': 10.0, 'kernel': 'RBF(6)'}, array([1, 0]))
    """

    _final: ClassVar[type[SVC]] = SVC
    _trial: ClassVar[type[_Trial]] = _TrialSVC

    @property
    def _calibrated(self) -> bool:
        return self.probability or len(getattr(self, "probA_", ())) > 0


@dataclass(repr=False, eq=False, kw_only=True)
class SVRCV(_Tuned, TubeRegressor):
    """`SVR`, tuned as `SVCCV` tunes `SVC`, with the same arguments and attributes.

    Args:
        Cs: By default those of `SVCCV` times the standard deviation of y, whose units C has.
        epsilon: Errors up to this size, in the units of y, cost nothing. "auto" is a tenth of
            the standard deviation of y.

    Attributes:
        epsilon_: The number that `epsilon` stood for.
    """

    epsilon: float | str = "auto"

    _final: ClassVar[type[SVR]] = SVR
    _trial: ClassVar[type[_Trial]] = _TrialSVR

    def _resolved(self, training: Training) -> Self:
        search = super()._resolved(training)
        if isinstance(self.epsilon, str) and self.epsilon == "auto":
            search.epsilon = _EPSILON * self._unit_of_C(training)
        return search

    def _unit_of_C(self, training: Training) -> float:
        whole = training.shards.whole
        spread = float(np.ptp(whole.targets))
        if not spread:
            return 1.0
        scaled = (whole.targets - whole.targets.min()) / spread
        return spread * float(np.sqrt(np.cov(scaled, aweights=whole.weights, ddof=0)))
