"""`suggest` beside Optuna's samplers: the median regret after some runs, the first ten at random.

python -m benchmarks.experiments DATA_FOLDER [--seeds N] [--cache FILE] [--only NAME ...]
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_FIRST = 10
_HEIGHTS = np.array([1, 1.2, 3, 3.2])
_RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


class Problem(NamedTuple):
    """`regret` is how far a row is from the best. `table` lists all rows, if there are few."""

    regret: Any
    bounds: dict
    runs: int
    batch: int = 1
    table: Any = None


def branin(x):
    bowl = (x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10 - 0.397887


def hartmann(x):
    return 3.322368 - _HEIGHTS @ np.exp(-(_RATES * (x - _CENTRES) ** 2).sum(1))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def ackley(x):
    waves = np.exp(np.mean(np.cos(2 * np.pi * x)))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - waves


def problems(folder):
    def numeric(function, ends, runs):
        bounds = {f"x{i}": tuple(map(float, own)) for i, own in enumerate(ends)}
        return Problem(lambda row: float(function(np.array(row, float))), bounds, runs)

    table = pd.read_csv(folder / "reaction_yields.csv.gz")
    yields = table.pop("yield")
    known = dict(zip(table.itertuples(index=False, name=None), yields, strict=True))
    levels = {name: sorted(set(table[name])) for name in table}
    return {
        "Branin": numeric(branin, [(-5, 10), (0, 15)], 30),
        "Hartmann-6": numeric(hartmann, [(0, 1)] * 6, 60),
        # Five combinations were never run, and count as no yield.
        "reaction_yields": Problem(
            lambda row: yields.max() - known.get(tuple(row), 0), levels, 50, 5, table
        ),
        "Rosenbrock-3": numeric(rosenbrock, [(-2, 2)] * 3, 40),
        # The optimum is off the centre, which would favour whatever looks there first.
        "Ackley-4": numeric(ackley, [(-15, 30)] * 4, 40),
    }


def at_random(problem, count, rng):
    if problem.table is not None:
        return problem.table.sample(count, random_state=rng).to_numpy().tolist()
    return rng.uniform(*np.transpose(list(problem.bounds.values())), (count, len(problem.bounds)))


def with_random(problem, rows, seed):
    more = at_random(problem, problem.runs - _FIRST, np.random.default_rng([seed, 1]))
    return [problem.regret(row) for row in (*rows, *more)]


def with_gramian(problem, rows, seed):
    import gramian as gm

    X, y = pd.DataFrame(rows, columns=list(problem.bounds)), list(map(problem.regret, rows))
    space = {"bounds": problem.bounds} if problem.table is None else {"candidates": problem.table}
    while len(y) < problem.runs:
        new = gm.suggest(
            X, y, **space, n=problem.batch, maximize=False, random_state=seed, n_jobs=1
        )
        X, y = pd.concat([X, new]), y + list(map(problem.regret, new.to_numpy()))
    return y


def with_optuna(name):
    def run(problem, rows, seed):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        kinds = optuna.distributions
        space = {
            key: kinds.FloatDistribution(*own)
            if problem.table is None
            else kinds.CategoricalDistribution(own)
            for key, own in problem.bounds.items()
        }
        study = optuna.create_study(sampler=getattr(optuna.samplers, name)(seed=seed))
        for row in rows:
            params, value = dict(zip(space, row, strict=True)), problem.regret(row)
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
        while len(study.trials) < problem.runs:
            for trial in [study.ask(space) for _ in range(problem.batch)]:
                study.tell(trial, problem.regret([trial.params[key] for key in space]))
        return [trial.value for trial in study.trials]

    return run


METHODS = {
    "Random": with_random,
    "TPE": with_optuna("TPESampler"),
    "GP": with_optuna("GPSampler"),
    "suggest": with_gramian,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps finished runs")
    parser.add_argument("--only", nargs="*", default=[], help="problems, or methods")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cache, every = arguments.cache, problems(arguments.folder)
    done = json.loads(cache.read_text()) if cache and cache.exists() else {}
    methods = [name for name in METHODS if name in arguments.only] or list(METHODS)
    chosen = [name for name in every if name in arguments.only] or list(every)
    for seed in range(arguments.seeds):
        for name, method in ((name, method) for name in chosen for method in methods):
            if (key := f"{name} {method} {seed}") not in done:
                problem, start = every[name], time.process_time()
                rows = at_random(problem, _FIRST, np.random.default_rng(seed))
                regret = min(METHODS[method](problem, rows, seed))
                done[key] = regret, (time.process_time() - start) / (problem.runs - _FIRST)
                if cache:
                    cache.write_text(json.dumps(done))
    print("| Median regret (processor seconds for a run) | Runs |", " | ".join(methods), "|")
    print("|---" * (2 + len(methods)) + "|")
    for name in chosen:
        runs = [[done[f"{name} {m} {seed}"] for seed in range(arguments.seeds)] for m in methods]
        cells = ("{:.3g} ({:.2f})".format(*own) for own in np.median(runs, axis=1))
        print(f"| {name} | {every[name].runs} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
