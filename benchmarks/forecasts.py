"""`AutoRegressor` on rows that are later than all those it was fitted to, with `time=` and without.

Run `python -m benchmarks.forecasts DATA_FOLDER`. The folder is that of `benchmarks.suite`, and also
holds `co2-mauna-loa.csv` and `chicago-stations.csv.gz`. Nothing here is timed.
"""

import argparse
import statistics
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramian as gm
from benchmarks import suite
from benchmarks.intervals import COVERAGE, covered, interval_score
from benchmarks.markdown import heading, row

_CHICAGO_DAYS, _CHICAGO_AHEAD = 400, 28
_EARLIER = 0.85


def mauna_loa(folder, early, months):
    frame = pd.read_csv(Path(folder) / "co2-mauna-loa.csv", usecols=["date", "average"])
    frame = frame.rename(columns={"average": "target"})
    past = frame[:-early]
    return past, frame[-early:][:months], np.resize(past["target"][-12:], months)


def chicago(folder, early):
    wide = pd.read_csv(Path(folder) / "chicago-stations.csv.gz")
    wide = wide[: len(wide) - early][-_CHICAGO_DAYS - _CHICAGO_AHEAD :]
    past, later = (
        part.melt("date", var_name="station", value_name="target")
        for part in (wide[:_CHICAGO_DAYS], wide[_CHICAGO_DAYS:])
    )
    week = wide[:_CHICAGO_DAYS][-7:].drop(columns="date").to_numpy()
    return past, later, np.tile(week.T, _CHICAGO_AHEAD // 7).ravel()


def latest(folder, name, date):
    frame = suite.load(folder, name).rename(columns={date: "date"})
    frame = frame.sort_values("date", kind="stable")
    earlier = frame["date"] < frame["date"].iloc[int(_EARLIER * len(frame))]
    past = frame[earlier]
    return past, frame[~earlier], past["target"][past["date"] == past["date"].max()].mean()


# Each gives the rows to fit, the later rows, and the naive forecast of those.
FORECASTS = {
    "mauna_loa_12": (mauna_loa, 12, 12),
    "mauna_loa_120": (mauna_loa, 120, 12),
    "mauna_loa_240": (mauna_loa, 240, 12),
    "mauna_loa_decade": (mauna_loa, 120, 120),
    "chicago_0": (chicago, 0),
    "chicago_120": (chicago, 120),
    "chicago_300": (chicago, 300),
    "hotel_rates": (latest, "hotel_rates", "arrival_date"),
    "kc_house_sales": (latest, "kc_house_sales", "date"),
}


def scored(model, later):
    y, ends = later["target"].to_numpy(), model.predict_interval(later, COVERAGE)
    error = np.abs(model.predict(later) - y).mean()
    return error, covered(y, ends).mean(), interval_score(y, ends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder that holds suite/ and the two series")
    parser.add_argument("--tables", nargs="+", choices=FORECASTS, default=list(FORECASTS))
    parser.add_argument("--seeds", type=int, default=4, help="the number of fits to average over")
    parser.add_argument("--jobs", type=int, help="threads for every model; by default all")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    figures = "Error", "Coverage", "Interval score"
    heading("Later rows", "Naive error", *figures, *(f"{name} with time=" for name in figures))
    results = []
    for name in options.tables:
        make, *arguments = FORECASTS[name]
        past, later, naive = make(options.folder, *arguments)
        X, y = past.drop(columns="target"), past["target"]
        seeds = range(options.seeds)
        models = [gm.AutoRegressor(n_jobs=options.jobs, random_state=seed) for seed in seeds]
        found = [[scored(m.fit(X, y, time=t), later) for t in (None, "date")] for m in models]
        results.append(np.mean(found, axis=0))
        cells = (cell for e, c, s in results[-1] for cell in (f"{e:.3g}", f"{c:.0%}", f"{s:.3g}"))
        row(name, f"{np.abs(later['target'] - naive).mean():.3g}", *cells)
    means = [
        ("", f"{shares.mean():.0%}", f"{statistics.geometric_mean(scores):.3g}")
        for _, shares, scores in np.transpose(results, (1, 2, 0))
    ]
    row("Mean, geometric for the scores", "", *means[0], *means[1])
    print("\nTargets: coverage of at least 85% in the mean, and 80% in each.")


if __name__ == "__main__":
    main()
