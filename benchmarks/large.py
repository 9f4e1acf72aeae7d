"""Untuned Auto models beside boosting on large tables, and their growth with the rows.

Run `python -m benchmarks.large DATA_FOLDER`. The folder holds `large/NAME.parquet`, with the target
in the column "target". Rows are shuffled with seed 0, the first 20,000 score, and the rest train.
The error is RMSE, or 1 - AUC for two classes. Each model runs in a process of its own.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import suite
from benchmarks.markdown import heading, row
from benchmarks.measure import in_own_process, peak_gigabytes

TEST_ROWS = 20_000
_WARM_UP_ROWS = 1000


def split(path):
    frame = pd.read_parquet(path)
    X = frame.iloc[np.random.default_rng(0).permutation(len(frame))].reset_index(drop=True)
    y = X.pop("target")
    task = "binary" if y.nunique() == 2 else "regression"
    return suite.Split(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS], task)


def shops(count):
    """Simulated: each shop has its own curve over the day, and each region its own weather."""
    rng = np.random.default_rng(0)
    count += TEST_ROWS
    shop, day, hour = rng.integers(200, size=count), rng.random(count), 24 * rng.random(count)
    y = np.sin(hour / 3 + shop) + np.sin(300 * day + shop // 20) + rng.standard_normal(count)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "day": 365 * day, "hour": hour})
    return suite.Split(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS], "regression")


def gramian(make, argument, jobs):
    warnings.simplefilter("ignore")
    part = make(argument)
    few = part._replace(X=part.X[:_WARM_UP_ROWS], y=part.y[:_WARM_UP_ROWS])
    suite.measure(suite.auto(part.task, n_jobs=jobs), few)
    return suite.measure(suite.auto(part.task, n_jobs=jobs), part), peak_gigabytes()


def for_trees(part):
    """A date becomes a number, with its day of the year, weekday and hour."""

    def numbers(X):
        for name in X.select_dtypes("datetime"):
            parts = {
                f"{name} {p}": getattr(X[name].dt, p) for p in ("dayofyear", "weekday", "hour")
            }
            X = X.assign(**parts, **{name: X[name].astype("int64")})
        return X.astype(dict.fromkeys(X.select_dtypes("number"), float))

    return part._replace(X=numbers(part.X), X_test=numbers(part.X_test))


def lightgbm(path, leaves, jobs):
    """It stops early on a tenth of the training rows."""
    import lightgbm as lgb

    warnings.simplefilter("ignore")
    part, words = suite.for_catboost(for_trees(split(path)))
    kinds = {name: pd.CategoricalDtype(part.X[name].unique()) for name in words}
    X, X_test, tenth = part.X.astype(kinds), part.X_test.astype(kinds), len(part.y) // 10
    kind = lgb.LGBMRegressor if part.task == "regression" else lgb.LGBMClassifier
    model = kind(n_estimators=5000, learning_rate=0.05, num_leaves=leaves, n_jobs=jobs, verbose=-1)
    stop = {
        "eval_set": [(X[:tenth], part.y[:tenth])],
        "callbacks": [lgb.early_stopping(50, verbose=False)],
    }
    start = time.perf_counter()
    model.fit(X[tenth:], part.y[tenth:], **stop)
    fitted = time.perf_counter()
    predicted = (model.predict if part.task == "regression" else model.predict_proba)(X_test)
    error = suite.error(part.task, part.y_test, predicted, getattr(model, "classes_", None))
    return suite.Result(error, fitted - start, time.perf_counter() - fitted)


def catboost(path, jobs):
    return suite.catboost(for_trees(split(path)), jobs)


def tables(options):
    peer = suite.PeerErrors(options.cache)
    errors = "Error", "LightGBM's", "CatBoost's", "Over the better"
    heading("Table", *errors, "Fit, s (LightGBM)", "Predict, s", "Peak, GB")
    ratios, times = [], []
    for path in sorted(Path(options.folder, "large").glob("*.parquet")):
        if options.tables and path.stem not in options.tables:
            continue
        own, peak = in_own_process(gramian, split, path, options.jobs)
        light = min(in_own_process(lightgbm, path, leaves, options.jobs) for leaves in (63, 127))
        if options.catboost and (path.stem, 0) not in peer.known:
            peer.add(path.stem, 0, in_own_process(catboost, path, options.jobs).error)
        found = own.error, light.error, peer.known.get((path.stem, 0), np.inf)
        ratios.append(own.error / min(found[1:]))
        times.append(own.fit / light.fit)
        fit = f"{own.fit:.0f} ({light.fit:.1f})"
        cells = (
            *(f"{e:.4g}" if e < np.inf else "" for e in found),
            f"{ratios[-1]:.3f}",
            fit,
            f"{own.predict:.2f}",
        )
        row(path.stem, *cells, f"{peak:.2f}")
    means = map(statistics.geometric_mean, (ratios, times))
    row("Geometric mean", "", "", "", "{:.3f} | {:.1f} times".format(*means), "", "")
    print("\nTargets: error 0.99, and none above 1.02; 6 times LightGBM's time; 0.33 s; 1 GB.")


def growth(options):
    heading("Rows", "RMSE", "Fit, s", "Predict, s", "Peak, GB")
    for count in options.rows:
        own, peak = in_own_process(gramian, shops, count, options.jobs)
        row(f"{count:,}", f"{own.error:.3f}", f"{own.fit:.0f}", f"{own.predict:.2f}", f"{peak:.2f}")
    print("\nThe noise alone gives 1. Target: ten times the rows in at most 12 times the time.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("parts", nargs="*", default=["tables", "growth"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--rows", nargs="+", type=int, default=[300_000, 3_000_000])
    parser.add_argument("--catboost", action="store_true", help="Fit it too, which takes long.")
    parser.add_argument("--cache", type=Path, help="A file that keeps CatBoost's errors.")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    for part in options.parts:
        {"tables": tables, "growth": growth}[part](options)


if __name__ == "__main__":
    main()
