"""Untuned Auto models beside gradient boosting on eight tables, and a forecast of Mauna Loa's CO2.

Run `python -m benchmarks.accuracy DATA_FOLDER`. Every model gets the raw training rows and its
default settings. Choose defaults with `--validation`, which never reads the test rows.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV

import gramian as gm
from benchmarks.tables import TABLES, splits
from gramian.kernels import RBF, Matern, Periodic

_WARM_UP_ROWS = 600
_FORECAST_MONTHS = 120


def boosted(X, classify):
    model = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return model()


def catboost(X, classify):
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = CatBoostClassifier if classify else CatBoostRegressor
    words = list(X.select_dtypes("category"))
    return model(cat_features=words, verbose=False, allow_writing_files=False)


def auto(X, classify):
    return (gm.AutoClassifier if classify else gm.AutoRegressor)(holdout=0)


MODELS = {"HistGradientBoosting": boosted, "CatBoost": catboost, "Gramian": auto}


def error(truth, predicted, classify):
    predicted = np.ravel(predicted)
    return np.mean(predicted != truth) if classify else np.sqrt(np.mean((predicted - truth) ** 2))


def measure(make, split, classify, seed=0):
    """The error rate or RMSE, and the seconds to fit."""
    X, y, X_test, y_test = split
    if make is not auto:
        words = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
        X, X_test = X.astype(words), X_test.astype(words)
    model, start = make(X, classify).set_params(random_state=seed), time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    return error(y_test, model.predict(X_test), classify), seconds


def compare(folder, names, folds, seeds):
    print("| Table | Training rows |", " | ".join(MODELS), "| Error over CatBoost's |")
    print("|---" * (len(MODELS) + 3) + "|")
    ratios, totals = [], np.zeros(len(MODELS))
    for name in names:
        parts, classify = list(splits(folder, name, folds)), TABLES[name].classify
        measure(auto, [part[:_WARM_UP_ROWS] for part in parts[0]], classify)
        results = [
            [measure(make, split, classify, seed) for make in MODELS.values()]
            for split in parts
            for seed in range(seeds)
        ]
        errors, seconds = np.mean(results, axis=0).T
        ratios.append(errors[-1] / errors[-2])
        totals += seconds
        cells = [f"{e:,.{0 if e > 1e3 else 4}{'f' if e > 1e3 else 'g'}}" for e in errors]
        cells = [f"{cell} ({s:.1f} s)" for cell, s in zip(cells, seconds, strict=True)]
        print(f"| {name} | {len(parts[0][1]):,} |", " | ".join(cells), f"| {ratios[-1]:.3f} |")
    mean = statistics.geometric_mean(ratios)
    print("| All | |", " | ".join(f"{s:.1f} s" for s in totals), f"| {mean:.3f} (geometric mean) |")


def forecast(folder, validation):
    series = pd.read_csv(Path(folder) / "co2-mauna-loa.csv")
    series = series[: len(series) - validation * _FORECAST_MONTHS]
    X, y = series[["decimal_date"]].to_numpy(), series["average"].to_numpy()
    past, future = slice(-_FORECAST_MONTHS), slice(-_FORECAST_MONTHS, None)

    start = RBF(50) + 0.01 * RBF(100) * Periodic(1) + 0.001 * Matern(1)
    kernel, alpha = gm.learn_kernel(
        start, X[past], y[past], "marginal_likelihood", fixed="period", return_alpha=True
    )
    # The RBF is tuned for this very job: on forecasting the ten years before.
    grid = {"kernel__lengthscale": np.logspace(-1, 3, 13), "alpha": np.logspace(-8, 0, 9)}
    months = np.arange(len(y[past]))
    tuned = GridSearchCV(
        gm.KernelRidge(kernel=RBF()),
        grid,
        scoring="neg_mean_squared_error",
        cv=[(months[past], months[future])],
    )
    models = {
        "RBF, tuned on the ten years before": tuned,
        "Learned trend + season + noise": gm.KernelRidge(alpha, kernel=kernel),
    }
    print("\n| Mauna Loa, the last ten years | RMSE (ppm) |\n|---|---|")
    for name, model in models.items():
        predicted = model.fit(X[past], y[past]).predict(X[future])
        print(f"| {name} | {error(y[future], predicted, False):.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder that holds the tables")
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--validation",
        type=int,
        nargs="?",
        const=1,
        default=0,
        choices=range(1, 6),
        help="score on this many fifths of the training rows",
    )
    parser.add_argument(
        "--seeds", type=int, default=1, help="average every model over this many seeds, from 0"
    )
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.tables:
        compare(options.folder, options.tables, options.validation, options.seeds)
    forecast(options.folder, bool(options.validation))


if __name__ == "__main__":
    main()
