"""The Gaussian process: its speed beside scikit-learn's, its memory, and its intervals' coverage.

python -m benchmarks.gaussian_process DATA_FOLDER [speed] [memory] [coverage]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.measure import in_own_process, median_seconds, peak_gigabytes

# The half-width of a 90% interval, in standard deviations.
_WIDTH = 1.645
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
        "| Concrete | Fit, s | Times scikit-learn (target 15) | Log likelihood | R2 | 90% covers |"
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


def coverage(folder):
    import gramian as gm

    split = _concrete(folder)
    X, y = np.r_[split.X, split.X_test], np.r_[split.y, split.y_test]
    print("| Rows of concrete, mean of 20 draws | R2 | 90% covers |\n|---|---|---|")
    for size in (15, 30, 60, 120, 480):
        scores = []
        for seed in range(20):
            train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
            model = gm.GaussianProcessRegressor().fit(X[train], y[train])
            scores.append(_scores(model, X[test], y[test]))
        print("| {} | {:.3f} | {:.1%} |".format(size, *np.mean(scores, axis=0)), flush=True)


def main():
    parts = {part.__name__: part for part in (speed, memory, coverage)}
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
