"""Counts, quantiles and monotone columns, beside a GLM and default CatBoost.

Run `python -m benchmarks.pricing DATA_FOLDER`. The folder is that of `benchmarks.suite`, and also
holds `motorcycle_claims.csv.gz` and `large/belgian_claims.parquet`. Each table is shuffled and cut,
and its first two thirds train. Nothing here is timed.
"""

import argparse
import json
import statistics
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gramian as gm
from benchmarks import suite
from benchmarks.markdown import heading, row

CLAIMS = {
    "motorcycle_claims": "motorcycle_claims.csv.gz",
    "belgian_claims": "large/belgian_claims.parquet",
    "car_claim_counts": "suite/car_claim_counts.csv.gz",
}
MOST_POLICIES = 60_000
LEVELS = 0.1, 0.5, 0.9
# How each column moves the chance that a loan is good.
DIRECTIONS = {
    "lending_club": {"annual_inc": 1, "int_rate": -1, "revol_util": -1, "inq_last_6mths": -1},
    "heloc": {"ExternalRiskEstimate": 1, "AverageMInFile": 1, "NetFractionRevolvingBurden": -1},
}


def cached(options, key, compute, *arguments):
    cache = options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in known:
        known[key] = compute(*arguments)
        if cache:
            cache.write_text(json.dumps(known, indent=1))
    return known[key]


def policies(folder, name, seed):
    """The split without the exposure, and the exposures of its two sides."""
    path = Path(folder) / CLAIMS[name]
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    frame = frame.rename(columns={"expo": "exposure"})
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))
    part = suite.cut(frame, "regression", seed, most=MOST_POLICIES)
    X, X_test = part.X.copy(), part.X_test.copy()
    return part._replace(X=X, X_test=X_test), X.pop("exposure"), X_test.pop("exposure")


def glm_rates(part, years):
    words = suite.for_catboost(part)[1]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), words),
        remainder=StandardScaler(),
    )
    model = make_pipeline(columns, PoissonRegressor(alpha=1e-4, solver="newton-cholesky"))
    return model.fit(part.X, part.y / years, poissonregressor__sample_weight=years).predict(
        part.X_test
    )


def catboost(part, loss, jobs, weights=None):
    from catboost import CatBoostRegressor

    part, words = suite.for_catboost(part)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": jobs or -1}
    model = CatBoostRegressor(loss_function=loss, cat_features=words, **quiet)
    return model.fit(part.X, part.y, sample_weight=weights).predict(part.X_test)


def catboost_deviance(part, years, later, jobs):
    rates = catboost(part._replace(y=part.y / years), "Poisson", jobs, years)
    return mean_poisson_deviance(part.y_test, rates * later)


def pinball(y, quantiles):
    losses = [mean_pinball_loss(y, quantiles[:, k], alpha=q) for k, q in enumerate(LEVELS)]
    return [float(loss) for loss in losses]


def catboost_pinball(part, jobs):
    loss = "MultiQuantile:alpha=" + ",".join(map(str, LEVELS))
    return pinball(part.y_test, np.sort(catboost(part, loss, jobs)))


def counts(options):
    """The peers train on all training rows, as Gramian does only after `refit`."""
    models = "Flat rate", "GLM", "Gramian", "After refit", "CatBoost"
    heading("Poisson deviance", *models, "Training total, off by")
    for name in [name for name in CLAIMS if name in (options.tables or CLAIMS)]:
        results = []
        for seed in range(options.seeds):
            part, years, later = policies(options.folder, name, seed)
            model = gm.AutoRegressor(n_jobs=options.jobs).fit(part.X, part.y, exposure=years)
            final = model.refit(part.X, part.y, exposure=years)
            rates = [part.y.sum() / years.sum(), glm_rates(part, years)]
            rates += [own.predict(part.X_test) for own in (model, final)]
            found = [mean_poisson_deviance(part.y_test, later * rate) for rate in rates]
            arguments = part, years, later, options.jobs
            theirs = cached(options, f"counts {name} {seed}", catboost_deviance, *arguments)
            total = final.predict(part.X, exposure=years).sum() / part.y.sum()
            results.append([*found, theirs, abs(total - 1)])
        *deviances, off = np.transpose(results)
        row(name, *(f"{values.mean():.5f}" for values in deviances), f"{off.max():.1%}")
    print("\nTargets: no higher than either peer, and totals within 2%.")


def quantiles(options):
    heading("Pinball loss over CatBoost's", *LEVELS, "Share of targets at or below each")
    tasks, ratios = suite.tasks(options.folder), []
    for name in options.tables or tasks:
        if tasks.get(name) != "regression" or name in CLAIMS:
            continue
        frame, results = suite.load(options.folder, name).drop_duplicates(), []
        for seed in range(options.seeds):
            part = suite.cut(frame, "regression", seed, most=options.rows)
            model = gm.AutoRegressor(n_jobs=options.jobs).fit(part.X, part.y)
            own = model.predict_quantiles(part.X_test, LEVELS)
            key = f"quantiles {name} {seed} {options.rows}"
            theirs = cached(options, key, catboost_pinball, part, options.jobs)
            below = (part.y_test.to_numpy()[:, None] <= own).mean(axis=0)
            results.append([pinball(part.y_test, own), theirs, below])
        own, theirs, below = np.mean(results, axis=0)
        ratios.append(own / theirs)
        row(name, *(f"{r:.3f}" for r in ratios[-1]), ", ".join(f"{s:.2f}" for s in below))
    if ratios:
        means = map(statistics.geometric_mean, np.transpose(ratios))
        row("Geometric mean", *(f"{mean:.3f}" for mean in means), "")
    print("\nTarget: below 1 in the geometric mean.")


def violations(model, X, directions):
    """How many rows move the wrong way anywhere along a grid that passes the training range."""
    count = 0
    for name, sign in directions.items():
        grid = np.r_[-1e9, np.quantile(X[name], np.linspace(0, 1, 25)), 1e9]
        rows = X.iloc[np.repeat(np.arange(100), len(grid))].assign(**{name: np.tile(grid, 100)})
        shares = model.predict_proba(rows)[:, 1].reshape(100, -1)
        count += int((sign * np.diff(shares) < -1e-12).any(axis=1).sum())
    return count


def monotone(options):
    heading("Table", "Monotone columns", "AUC, free", "AUC, monotone", "Violations (free)")
    for name, directions in DIRECTIONS.items():
        if name not in (options.tables or DIRECTIONS):
            continue
        frame, results = suite.load(options.folder, name).drop_duplicates(), []
        for seed in range(options.seeds):
            part = suite.cut(frame, "binary", seed, most=options.rows)
            for given in (None, directions):
                model = gm.AutoClassifier(monotone=given, n_jobs=options.jobs)
                auc = 1 - suite.measure(model, part).error
                results.append([auc, violations(model, part.X_test, directions)])
        (free, wrong), (own, left) = np.reshape(results, (-1, 2, 2)).mean(axis=0)
        row(name, len(directions), f"{free:.4f}", f"{own:.4f}", f"{left:g} ({wrong:.0f})")
    print("\nTargets: no violation, at a cost of at most 0.005.")


def main():
    parts = {part.__name__: part for part in (counts, quantiles, monotone)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="the folder that holds the tables")
    add("--parts", nargs="+", choices=parts, default=list(parts))
    add("--tables", nargs="+", help="only these tables")
    add("--seeds", type=int, default=3, help="the number of splits to average over")
    add("--rows", type=int, default=suite.MOST_ROWS, help="the most rows of a table of the suite")
    add("--cache", type=Path, help="a file in which CatBoost's results are kept between runs")
    add("--jobs", type=int, help="threads for every model; by default all")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
