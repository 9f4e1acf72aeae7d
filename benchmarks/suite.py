"""Untuned Auto models beside default CatBoost on business tables, and on text.

Run `python -m benchmarks.suite DATA_FOLDER`. The folder holds `suite/index.csv`, the tables that it
lists, and `sms-spam.tsv.gz`. Each table loses its repeated rows, is shuffled and cut to 12,000
rows, and its first two thirds train. The error is 1 - AUC for two classes, log loss for more, and
RMSE for regression.

Choose defaults with `--validation`, which never reads the test rows.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

import gramian as gm
from benchmarks.markdown import heading, row

MOST_ROWS = 12_000
TEXTS = ("fine_foods", "sms-spam")
PARTS = ("tables", "texts", "embeddings", "limits")
_EMBEDDED = 1500
_WARM_UP_ROWS = 700
_LIMITED = {
    2: ("churn", "hotel_rates", "hiva"),
    10: ("hiva", "kc_house_sales"),
    60: ("bank_marketing", "amazon_access"),
}


class Split(NamedTuple):
    """`task` is "binary", "multiclass" or "regression"."""

    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    task: str


class Result(NamedTuple):
    """The error, and the seconds to fit and to predict."""

    error: float
    fit: float
    predict: float


def tasks(folder):
    """The task of each table of the suite, by name. The text tables are not among them."""
    index = pd.read_csv(Path(folder) / "suite" / "index.csv")
    return {n: task for n, task in zip(index.name, index.task, strict=True) if n not in TEXTS}


def load(folder, name):
    """The whole table in the file's order, with its target in the column "target"."""
    if name == "sms-spam":
        frame = pd.read_csv(Path(folder) / "sms-spam.tsv.gz", sep="\t", quoting=3)
        return frame.rename(columns={"label": "target"})
    return pd.read_csv(Path(folder) / "suite" / f"{name}.csv.gz", low_memory=False)


def split(folder, name, seed, validation=False):
    """With `validation`, the test rows are dropped, and a quarter of the rest are scored."""
    return cut(load(folder, name), tasks(folder).get(name, "binary"), seed, validation)


def cut(frame, task, seed, validation=False, most=MOST_ROWS):
    frame = frame.drop_duplicates()  # A copy on each side of the split would reward memory.
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))[:most]]
    X = frame.reset_index(drop=True)
    y, end = X.pop("target"), 2 * len(X) // 3
    if validation:
        X, y, end = X[:end], y[:end], 3 * end // 4
    return Split(X[:end], y[:end], X[end:], y[end:], task)


def error(task, truth, predicted, classes=None):
    """`predicted` holds values, or a column of probabilities for each of `classes`."""
    if task == "regression":
        return float(np.sqrt(np.mean((predicted - truth) ** 2)))
    if task == "binary":
        return 1 - float(roc_auc_score(truth == classes[1], predicted[:, 1]))
    return float(log_loss(truth, predicted, labels=classes))


def measure(model, part):
    start = time.perf_counter()
    model.fit(part.X, part.y)
    fitted = time.perf_counter()
    predicted = (model.predict if part.task == "regression" else model.predict_proba)(part.X_test)
    seconds = fitted - start, time.perf_counter() - fitted
    classes = getattr(model, "classes_", None)
    return Result(error(part.task, part.y_test, predicted, classes), *seconds)


def auto(task, **options):
    return (gm.AutoRegressor if task == "regression" else gm.AutoClassifier)(**options)


def for_catboost(part):
    """The split with no missing values in its columns of words, and the names of those columns."""
    words = [name for name in part.X if not pd.api.types.is_numeric_dtype(part.X[name])]
    X, X_test = (
        frame.assign(**{name: frame[name].fillna("").astype(str) for name in words})
        for frame in (part.X, part.X_test)
    )
    return part._replace(X=X, X_test=X_test), words


def catboost(part, jobs):
    from catboost import CatBoostClassifier, CatBoostRegressor

    part, words = for_catboost(part)
    model = CatBoostRegressor if part.task == "regression" else CatBoostClassifier
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": jobs or -1}
    return measure(model(cat_features=words, **options), part)


class PeerErrors:
    """CatBoost's test errors, kept in a file of JSON lines with "table", "seed" and "error"."""

    def __init__(self, path):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.known = {(r["table"], r["seed"]): r["error"] for r in map(json.loads, lines)}

    def add(self, table, seed, value):
        if self._path and (table, seed) not in self.known:
            with self._path.open("a") as file:
                print(json.dumps({"table": table, "seed": seed, "error": value}), file=file)
        self.known[table, seed] = value


def warm_up(options):
    """Loads the compiled loops, so that no timed fit has to."""
    for name in ("lending_club", "hotel_rates", "sms-spam"):
        part = split(options.folder, name, 0, validation=True)
        part = part._replace(X=part.X[:_WARM_UP_ROWS], y=part.y[:_WARM_UP_ROWS])
        measure(auto(part.task, n_jobs=options.jobs), part)


def compare_table(name, options, peer):
    """Gramian's error over CatBoost's for each hold-out, and the timed results of both."""
    errors, timed = [], []
    for seed in range(options.seeds):
        part = split(options.folder, name, seed, options.validation)
        own = [
            measure(auto(part.task, holdout=holdout, n_jobs=options.jobs), part)
            for holdout in (0, "auto")[: 1 + options.default]
        ]
        if seed < options.timed or (name, seed) not in peer.known:
            theirs = catboost(part, options.jobs)
            peer.add(name, seed, theirs.error)
            timed.append((own[0][1:], theirs[1:]))
        errors.append([peer.known[name, seed], *(result.error for result in own)])
    theirs, *own = np.mean(errors, axis=0)
    return theirs, np.array(own) / theirs, np.mean(timed or [np.full((2, 2), np.nan)], axis=0)


def tables(options):
    kinds = tasks(options.folder)
    peer = PeerErrors(None if options.validation else options.cache)
    headings = ["Table", "CatBoost's error", "Gramian's over it, holdout=0"]
    headings += ["Default hold-out"] * options.default
    heading(*headings, "Fit, s (CatBoost)", "Predict, ms (CatBoost)")
    errors, times = {}, []
    for name in options.tables or kinds:
        theirs, errors[name], (own_times, their_times) = compare_table(name, options, peer)
        times.append(own_times / their_times)
        row(
            name,
            f"{theirs:,.{0 if theirs > 1e3 else 4}f}",
            *(f"{ratio:.3f}" for ratio in errors[name]),
            f"{own_times[0]:.1f} ({their_times[0]:.1f})",
            f"{1e3 * own_times[1]:.0f} ({1e3 * their_times[1]:.0f})",
        )
    for task in ("binary", "multiclass", "regression"):
        if chosen := [ratios for name, ratios in errors.items() if kinds[name] == task]:
            row(f"Geometric mean, {task}", "", *_geometric(chosen), "", "")
    row("Geometric mean", "", *_geometric(list(errors.values())), *_geometric(times))
    print("\nTargets: error 0.89 and no table above 1.02; time to fit 0.5, to predict 4.")


def texts(options):
    heading("Text", "1 - AUC (TF-IDF and logistic regression)", "Fit, s (the same)")
    for name in TEXTS:
        results = []
        for seed in range(options.seeds):
            part = split(options.folder, name, seed, options.validation)
            peer = make_pipeline(
                TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10)
            )
            strings = part._replace(X=part.X.iloc[:, 0], X_test=part.X_test.iloc[:, 0])
            own = auto(part.task, holdout=0, n_jobs=options.jobs)
            results.append([measure(own, part), measure(peer, strings)])
        _beside(name, results)
    print("\nTargets: no larger error, and fine_foods in at most twice the time.")


def embeddings(options):
    if options.vectors is None:
        print("\nEmbeddings: skipped, since --vectors names no file.")
        return
    vectors = np.load(options.vectors)[:_EMBEDDED]
    frame = pd.DataFrame(vectors).rename(columns=str)
    frame["target"] = load(options.folder, "sms-spam").target[: len(frame)]
    heading("Embeddings", "1 - AUC (logistic regression)", "Fit, s (the same)")
    results = []
    for seed in range(options.seeds):
        part = cut(frame, "binary", seed, options.validation)
        own = auto(part.task, holdout=0, n_jobs=options.jobs)
        results.append([measure(own, part), measure(LogisticRegression(C=10), part)])
    _beside(f"{len(frame):,} x {vectors.shape[1]}", results)
    print("\nTarget: no larger error.")


def limits(options):
    heading("Table", "Rows", "time_limit, s", "Fit, s", "Error", "Given up")
    kinds = tasks(options.folder)
    for limit, names in _LIMITED.items():
        for name in names:
            part = cut(load(options.folder, name), kinds[name], 0, options.validation, None)
            model = auto(part.task, time_limit=limit, n_jobs=options.jobs)
            result = measure(model, part)
            said = " ".join(choice for choice in model.choices_ if "time_limit" in choice)
            row(name, f"{len(part.y):,}", limit, f"{result.fit:.1f}", f"{result.error:.4g}", said)
    print("\nTarget: no limit is passed by more than a quarter.")


def _beside(name, results):
    own, peer = (Result(*mean) for mean in np.mean(results, axis=0))
    row(name, f"{own.error:.4f} ({peer.error:.4f})", f"{own.fit:.1f} ({peer.fit:.1f})")


def _geometric(rows):
    return [f"{statistics.geometric_mean(column):.3f}" for column in np.transpose(rows)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="the folder that holds suite/ and sms-spam.tsv.gz")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--tables", nargs="+", help="only these tables of the suite")
    add("--seeds", type=int, default=3, help="the number of splits to average over")
    add("--timed", type=int, default=1, help="run CatBoost on this many, even if it is cached")
    add("--cache", type=Path, help="a file in which CatBoost's errors are kept between runs")
    add("--default", action="store_true", help="also fit with the default hold-out")
    add("--validation", action="store_true", help="score on a quarter of the training rows")
    add("--vectors", help="a .npy file with a sentence embedding for each first row of sms-spam")
    add("--jobs", type=int, help="threads for every model; by default all")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if unknown := set(options.tables or ()) - set(tasks(options.folder)):
        parser.error(f"the suite has no table {min(unknown)}")
    warnings.simplefilter("ignore", UserWarning)
    warm_up(options)
    for part in (tables, texts, embeddings, limits):
        if part.__name__ in options.parts:
            part(options)


if __name__ == "__main__":
    main()
