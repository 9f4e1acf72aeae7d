"""The Gaussian process: its speed beside scikit-learn's, its memory, and its intervals' coverage.

python -m benchmarks.gaussian_process DATA_FOLDER [speed] [memory] [coverage] [classes]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import workloads
from benchmarks.measure import in_own_process, median_seconds, peak_gigabytes

# The half-width of a 90% interval, in standard deviations.
_WIDTH = 1.645
_SAMPLES = 10
_LARGE, _RANK = 100_000, 1000


def _concrete(folder):
    return workloads.encoded(folder / "concrete.csv", "strength", regression=True)


def _scores(model, X, y):
    """R squared, and the share of the rows within their 90% intervals."""
    mean, std = model.predict(X, return_std=True)
    return 1 - np.mean((y - mean) ** 2) / y.var(), np.mean(np.abs(y - mean) <= _WIDTH * std)


def _timed(library, split):
    from sklearn import gaussian_process
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    import gramian as gm

    warnings.simplefilter("ignore")
    kernel = ConstantKernel() * RBF(np.ones(split.X.shape[1])) + WhiteKernel()
    model = {
        "scikit-learn": gaussian_process.GaussianProcessRegressor(kernel),
        "Gramian, the same kernel": gm.GaussianProcessRegressor(kernel),
        "Gramian, its default": gm.GaussianProcessRegressor(),
    }[library]
    model.fit(split.X[:100], split.y[:100])
    seconds, _ = median_seconds(lambda: model.fit(split.X, split.y))
    return seconds, model.log_marginal_likelihood_value_, *_scores(model, *split[2:])


def speed(folder):
    split, reference = _concrete(folder), None
    print(
        "| Concrete | Fit, s | Times scikit-learn (target 8) | Log likelihood | R2 | 90% covers |"
    )
    print("|---" * 6 + "|")
    for library in ("scikit-learn", "Gramian, the same kernel", "Gramian, its default"):
        seconds, likelihood, r2, covered = in_own_process(_timed, library, split)
        reference = reference or seconds
        cells = f"{reference / seconds:.1f} | {likelihood:.2f} | {r2:.4f} | {covered:.1%}"
        print(f"| {library} | {seconds:.3g} | {cells} |", flush=True)


def _large():
    from sklearn.datasets import make_friedman1

    import gramian as gm

    X, y = make_friedman1(2 * _LARGE, noise=1, random_state=0)
    model = gm.GaussianProcessRegressor(rank=_RANK, random_state=0)
    fit, _ = median_seconds(lambda: model.fit(X[:_LARGE], y[:_LARGE]))
    asking, scores = median_seconds(lambda: _scores(model, X[_LARGE:], y[_LARGE:]))
    return fit, asking, peak_gigabytes(), model.plan_.rank, model.noise_, scores[1]


def memory(folder):
    print(f"| Friedman 1, {_LARGE:,} rows | Fit, s | As many deviations, s | Peak GB (target 1) |")
    print("|---" * 4 + "|")
    fit, asking, gigabytes, rank, noise, covered = in_own_process(_large)
    name = f"{rank} landmarks, noise {noise:.2f} for a true 1, 90% covers {covered:.1%}"
    print(f"| {name} | {fit:.3g} | {asking:.3g} | {gigabytes:.2f} |")


def _tables(folder):
    """In their own units, with a column for each level of a category."""
    for file in ("concrete.csv", "suite/airfoil.csv.gz", "reaction_yields.csv.gz"):
        table = pd.read_csv(folder / file)
        y = table.pop(table.columns[-1]).to_numpy(float)
        yield Path(file).name.partition(".")[0], pd.get_dummies(table).to_numpy(float), y


def coverage(folder):
    import gramian as gm

    print("| 90% covers (target 87%), RMSE over y's deviation | 15 rows | 30 | 60 |")
    print("|---" * 4 + "|")
    for name, X, y in _tables(folder):
        cells = []
        for size in (15, 30, 60):
            scores = []
            for seed in range(_SAMPLES):
                order = np.random.default_rng(seed).permutation(len(y))
                train, test = order[:size], order[size : size + 300]
                model = gm.GaussianProcessRegressor(n_jobs=1).fit(X[train], y[train])
                mean, std = model.predict(X[test], return_std=True)
                errors = np.abs(y[test] - mean)
                scores.append(
                    (np.mean(errors <= _WIDTH * std), np.mean(errors**2) ** 0.5 / y.std())
                )
            cells.append("{:.1%}, {:.3f}".format(*np.mean(scores, axis=0)))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def classes(folder):
    from sklearn import gaussian_process
    from sklearn.gaussian_process.kernels import RBF
    from sklearn.metrics import log_loss

    import gramian as gm

    split, reference = workloads.magic(folder), None
    X, y, X_test, y_test = (own[:2000] for own in split)
    print("| 2,000 rows of magic | Fit, s | Processor s | Log loss | Largest difference |")
    print("|---" * 5 + "|")
    for name, model in {
        "scikit-learn": gaussian_process.GaussianProcessClassifier(1.0 * RBF(1.0)),
        "Gramian, the same kernel": gm.GaussianProcessClassifier(1.0 * RBF(1.0)),
        "Gramian, its default": gm.GaussianProcessClassifier(),
    }.items():
        model.fit(X[:100], y[:100])
        start = np.array([time.perf_counter(), time.process_time()])
        model.fit(X, y)
        seconds = [time.perf_counter(), time.process_time()] - start
        found = model.predict_proba(X_test)
        reference = found if reference is None else reference
        cells = *seconds, log_loss(y_test, found), np.abs(found - reference).max()
        print("| {} | {:.3g} | {:.3g} | {:.4f} | {:.1g} |".format(name, *cells), flush=True)


def main():
    parts = {part.__name__: part for part in (speed, memory, coverage, classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in arguments.parts or parts:
        parts[name](arguments.folder)
        print()


if __name__ == "__main__":
    main()
