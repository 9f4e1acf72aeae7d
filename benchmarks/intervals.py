"""`AutoRegressor`'s 90% intervals: how tight they are, and whether they cover.

Run `python -m benchmarks.intervals DATA_FOLDER`. The folder is that of `benchmarks.suite`, and also
holds `concrete.csv`. The interval score is the width, plus 20 times the
distance by which the target falls outside. Nothing here is timed.
"""

import argparse
import json
import statistics
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramian as gm
from benchmarks import suite, validity
from benchmarks.markdown import heading, row
from gramian.auto.split import held_out_positions
from gramian.bounds import conformal_radius

COVERAGE = 0.9
TABLES = "insurance_charges", "airfoil", "ames", "cpu_act", "kc_house_sales", "hotel_rates"
PARTS = "tables", "few", "simulation"


def covered(y, ends):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def interval_score(y, ends):
    low, high = ends.T
    return float(np.mean(high - low + 2 / (1 - COVERAGE) * np.abs(y - y.clip(low, high))))


def catboost_score(part, seed, jobs):
    """Of its quantile regression, widened by the same held-out rows as Gramian's."""
    from catboost import CatBoostRegressor

    held = held_out_positions(part.X, random_state=seed)
    part, words = suite.for_catboost(part)
    tails = f"{(1 - COVERAGE) / 2:g},{(1 + COVERAGE) / 2:g}"
    model = CatBoostRegressor(
        loss_function=f"MultiQuantile:alpha={tails}",
        cat_features=words,
        thread_count=jobs or -1,
        verbose=0,
        allow_writing_files=False,
    ).fit(part.X.drop(held), part.y.drop(held))
    (low, high), y = np.sort(model.predict(part.X.iloc[held])).T, part.y.to_numpy()[held]
    radius = conformal_radius(np.maximum(low - y, y - high), COVERAGE)
    ends = np.sort(np.sort(model.predict(part.X_test)) + np.array([-radius, radius]))
    return interval_score(part.y_test.to_numpy(), ends)


def peer_score(part, name, seed, options):
    cache, key = options.cache, f"{name} {seed}"
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in known:
        known[key] = catboost_score(part, seed, options.jobs)
        if cache:
            cache.write_text(json.dumps(known, indent=1))
    return known[key]


def one_split(name, seed, options):
    """The scores of one width, of Gramian and of CatBoost, and the coverage in each quartile."""
    part = suite.split(options.folder, name, seed)
    model = gm.AutoRegressor(random_state=seed, n_jobs=options.jobs).fit(part.X, part.y)
    y, predicted = part.y_test.to_numpy(), model.predict(part.X_test)
    ends = model.predict_interval(part.X_test, COVERAGE)
    held = model.holdout_rows_
    radius = conformal_radius(np.abs(model.predict(part.X.iloc[held]) - part.y[held]), COVERAGE)
    single = predicted[:, None] + np.array([-radius, radius])
    quartiles = np.array_split(covered(y, ends)[np.argsort(predicted)], 4)
    peer = peer_score(part, name, seed, options)
    return interval_score(y, single), interval_score(y, ends), peer, *map(np.mean, quartiles)


def tables(options):
    heading("Table", "Score over one width's", "CatBoost's", "Coverage", "Worst quartile")
    ratios = []
    for name in (name for name in TABLES if name in options.tables):
        splits = [one_split(name, seed, options) for seed in range(options.seeds)]
        single, own, peer, *quartiles = np.mean(splits, axis=0)
        ratios.append((own / single, peer / single))
        shares = f"{np.mean(quartiles):.1%}", f"{min(quartiles):.1%}"
        row(name, *(f"{ratio:.3f}" for ratio in ratios[-1]), *shares)
    means = (f"{statistics.geometric_mean(column):.3f}" for column in np.transpose(ratios))
    row("Geometric mean", *means, "", "")
    print("\nTargets: at most 0.82 and below CatBoost's; at least 84% in every quartile.")


def few(options):
    heading("Rows of concrete, holdout=0", "Samples", "Coverage of the other rows", "Lowest")
    X = pd.read_csv(Path(options.folder) / "concrete.csv")
    y = X.pop("strength").to_numpy()
    for size in (50, 100):
        shares = []
        for seed in range(options.samples):
            seen, new = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
            model = gm.AutoRegressor(holdout=0, n_jobs=1).fit(X.iloc[seen], y[seen])
            shares.append(covered(y[new], model.predict_interval(X.iloc[new], COVERAGE)).mean())
        row(size, options.samples, f"{np.mean(shares):.1%}", f"{min(shares):.1%}")
    print("\nTarget: at least 87%.")


def simulation(options):
    heading("Simulated tables of 150 rows", "Coverage")
    tallies = validity.simulate(validity.auto_regressor, options.draws)
    (tally,) = (tally for tally in tallies if "predict_interval" in tally.claim)
    row(tally.draws, f"{1 - tally.truth:.1%}")
    print("\nTarget: 90%.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="the folder that holds suite/ and concrete.csv")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--tables", nargs="+", choices=TABLES, default=TABLES)
    add("--seeds", type=int, default=3, help="the number of splits or fits to average over")
    add("--samples", type=int, default=30, help="the number of small samples of concrete")
    add("--draws", type=int, default=100, help="the number of simulated tables")
    add("--cache", type=Path, help="a file in which CatBoost's scores are kept between runs")
    add("--jobs", type=int, help="threads for every model; by default all")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for part in (tables, few, simulation):
        if part.__name__ in options.parts:
            part(options)


if __name__ == "__main__":
    main()
