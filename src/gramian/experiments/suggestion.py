"""`suggest`: from the experiments so far to the next few."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gramian.data.cautions import warn
from gramian.data.frames import are_records, as_column, as_table
from gramian.data.rows import concatenate
from gramian.data.table import Table
from gramian.data.weights import require_length
from gramian.estimators import GaussianProcessRegressor
from gramian.experiments.acquisition import Chooser
from gramian.experiments.settings import Setting, features, read_settings
from gramian.fitting.process_search import varies
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import whole

MOST_AT_ONCE = 1000
# A model takes two more results than there are settings, but never more than this.
_ENOUGH_RESULTS = 10
# As a share of the signal's variance.
_LEAST_NOISE = 1e-6


class _LikeliestProcess(GaussianProcessRegressor):
    """Without draws of the parameters, each of which would cost the search as much again."""

    _draws_parameters = False

    def _weights_for(self, alpha: Any, count: int) -> Floats:
        """A running row is believed as if it had no noise, or a batch would only repeat it."""
        return np.full(count, max(1.0, self._alpha / _LEAST_NOISE))


@dataclass(frozen=True)
class Suggestion:
    """The next experiments, and what they were chosen from.

    Attributes:
        results: One for each row that is `done`, and NaN if it is still running.
        positions: Those of the `rows` among the candidates, if there were any.
    """

    settings: list[Setting]
    done: Table
    results: Floats
    rows: Table
    positions: Indices | None = None

    @property
    def needed(self) -> int:
        """So many results, of which some differ, make a model. Until then the space is filled."""
        return min(_ENOUGH_RESULTS, len(self.settings) + 2)

    def process(self, model: Any, sign: float = 1.0) -> Any:
        """The model, fitted to the features of the finished rows. None if they are too few."""
        finished = ~np.isnan(self.results)
        if finished.sum() < self.needed or not varies(self.results[finished]):
            return None
        points = features(self.settings, self.done[finished])
        return model.fit(points, sign * self.results[finished])


def suggest(
    X: Any,
    y: Any,
    bounds: Any = None,
    *,
    candidates: Any = None,
    n: int = 1,
    maximize: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
) -> Any:
    """The next experiments to run: those that a Gaussian process expects to improve most.

    They differ from each other and from all rows of X. Until there are a few results, they are
    spread over the space.

    Args:
        X: A row for each experiment so far, and a column for each setting. None if there is none.
        y: Their results. A row with NaN or None counts as running.
        bounds: What each setting may be, by name or in a list: a tuple `(low, high)`, a `range`
            of whole numbers, or a list of numbers or words. Two integers mean whole numbers if the
            column has an integer type. A setting with no bound keeps within what has been tried.
        candidates: A table of the only rows that can be run. Bounds narrow it down.
        n: How many experiments to run side by side.
        maximize: False looks for the smallest result.
        random_state: The seed of the search.
        n_jobs: As for the estimators, like `memory_limit`.

    Returns:
        Rows of the same kind as X, the most promising first. With `candidates`, rows of those.

    Examples:
        >>> done = {"heat": [20, 35, 70, 90], "base": ["KOH", "NaOH", "KOH", "NaOH"]}
        >>> new = suggest(done, [3.1, 5.8, 7.0, 4.4], {"heat": (20, 90)}, n=2)
        >>> len(new["heat"]), set(new["base"]) <= {"KOH", "NaOH"}
        (2, True)
    """
    done = Table({}) if X is None else _table(X)
    options = None if candidates is None else _table(candidates)
    resources = {"n_jobs": n_jobs, "memory_limit": memory_limit}
    found = plan(done, _results(y), bounds, options, n, maximize, random_state, resources)
    if found.positions is None or options is None:
        return _like(X, found.rows)
    if hasattr(candidates, "iloc"):
        return candidates.iloc[found.positions]
    return _like(candidates, options[found.positions])


def plan(
    done: Table,
    results: Floats,
    bounds: Any,
    candidates: Table | None,
    n: int,
    maximize: bool,
    random_state: Any,
    resources: dict[str, Any],
) -> Suggestion:
    count = whole("n", n, 1, MOST_AT_ONCE)
    if not isinstance(maximize, bool | np.bool):
        raise ValueError(f"maximize must be True or False, not {maximize!r}.")
    require_length("y", len(results), len(done))
    if candidates is not None and (lacking := [c for c in done.names if c not in candidates.names]):
        raise ValueError(f"The candidates lack the column {lacking[0]!r}. Add it, or drop it.")
    settings = read_settings(done, {} if bounds is None else bounds, candidates)
    if not len(done):
        done = Table({setting.name: setting.at(np.zeros(0)) for setting in settings})
    places = None
    if candidates is not None:
        allowed = [setting.allows(candidates.columns[setting.name]) for setting in settings]
        if not len(places := np.flatnonzero(np.all(allowed, axis=0))):
            raise ValueError("There is no candidate within the bounds.")
        # Of equal candidates the first is taken, and not the one that rounding favours.
        firsts = np.unique(features(settings, candidates[places]), axis=0, return_index=True)[1]
        candidates = candidates[places := places[np.sort(firsts)]]

    found, running = Suggestion(settings, done, results, done[:0]), np.isnan(results)
    model = found.process(_LikeliestProcess(random_state=0, **resources), 1 if maximize else -1)
    # Each round of experiments gets its own random rows.
    rng = np.random.default_rng([check_random_state(random_state).randint(2**31), len(done)])
    chooser = Chooser(settings, done[~running], model, candidates, rng)
    chooser.start(done[running])
    chosen: list[tuple[Table, int]] = []
    while len(chosen) < count and (best := chooser.choose()):
        chosen.append((best[0][best[1] : best[1] + 1], best[1]))
        if len(chosen) < count:
            chooser.start(chosen[-1][0])
    if not chosen:
        raise ValueError("Every experiment that is allowed has been run, or is running.")
    if len(chosen) < count:
        warn(f"Only {len(chosen):,} of the experiments that are allowed have not been run.")
    rows, positions = zip(*chosen, strict=True)
    in_candidates = None if places is None else places[list(positions)]
    return dataclasses.replace(found, rows=concatenate(rows), positions=in_candidates)


def _table(data: Any) -> Table:
    """With numbers in place of objects that all are numbers."""
    columns = {} if isinstance(data, list) and not data else as_table(data).columns
    return Table(
        {
            name: as_column(name, cells.tolist())
            if cells.dtype == object and not cells.dtype.metadata
            else cells
            for name, cells in columns.items()
        }
    )


def _results(y: Any) -> Floats:
    try:
        results = np.array(as_column("y", [] if y is None else y), np.float64)
    except (TypeError, ValueError):
        raise ValueError("y must have one number for each row, or None if it is running.") from None
    if np.isinf(results).any():
        raise ValueError("y contains infinity. Give a failed experiment the worst likely result.")
    return results


def _like(example: Any, rows: Table) -> Any:
    lists = {name: cells.tolist() for name, cells in rows.columns.items()}
    if example is None or isinstance(example, Mapping):
        return lists
    if are_records(example):
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if hasattr(example, "iloc"):  # Its labels need not be text.
        return type(example)(lists).rename(columns={str(label): label for label in example.columns})
    if hasattr(example, "columns"):
        import narwhals as nw

        return nw.from_dict(lists, backend=nw.get_native_namespace(example)).to_native()
    numeric = all(cells.dtype != object for cells in rows.columns.values())
    return np.array(list(zip(*lists.values(), strict=True)), np.float64 if numeric else object)
