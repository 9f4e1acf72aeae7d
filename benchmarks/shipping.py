"""A fitted Auto model at work, beside CatBoost: one row, a batch, a new process, and a refit.

Run `python -m benchmarks.shipping DATA_FOLDER`, with the folder and the splits of
`benchmarks.suite`. The new process has an empty cache of compiled loops.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gramian as gm
from benchmarks import suite
from benchmarks.markdown import heading, row

TABLES = "ames", "bank_marketing"
_CALLS, _STARTS = 200, 5
_OWN_START = "import gramian; gramian.load({file!r}).predict({row!r})"
_PEER_START = "import catboost; catboost.{kind}().load_model({file!r}).predict({row!r})"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def medians(calls, count):
    """They take turns, so that a change in the machine's load falls on all alike."""
    times = [[seconds(call) for call in calls] for _ in range(count + 1)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def fitted_peer(part, jobs):
    from catboost import CatBoostClassifier, CatBoostRegressor

    part, words = suite.for_catboost(part)
    kind = CatBoostRegressor if part.task == "regression" else CatBoostClassifier
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": jobs or -1}
    return kind(cat_features=words, **options).fit(part.X, part.y), part.X_test


def new_process(code):
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", f"nan = float('nan'); {code}"]
        subprocess.run(command, check=True, env=os.environ | {"XDG_CACHE_HOME": empty})


def starts(model, record, peer, cells):
    with tempfile.TemporaryDirectory() as folder:
        own_file, peer_file = (str(Path(folder) / name) for name in ("model.gram", "model.cbm"))
        gm.save(model, own_file)
        peer.save_model(peer_file)
        own = _OWN_START.format(file=own_file, row=record)
        theirs = _PEER_START.format(kind=type(peer).__name__, file=peer_file, row=cells)
        return medians([lambda: new_process(own), lambda: new_process(theirs)], _STARTS)


def measure(name, options):
    part = suite.split(options.folder, name, 0)
    model = suite.auto(part.task, n_jobs=options.jobs)
    # The first fit loads the compiled loops.
    model.fit(part.X, part.y).refit(part.X, part.y)
    fit, refit = seconds(lambda: model.fit(part.X, part.y)), seconds(lambda: model.refit(*part[:2]))
    peer, peer_rows = fitted_peer(part, options.jobs)
    frame, peer_frame = part.X_test[:1], peer_rows[:1]
    record, cells = frame.to_dict("records")[0], list(peer_frame.to_dict("records")[0].values())
    calls = [
        lambda: model.predict(frame),
        lambda: model.predict(record),
        lambda: peer.predict(peer_frame),
    ]
    from_frame, from_dict, theirs = (1e3 * median for median in medians(calls, _CALLS))
    peer_batch = functools.partial(peer.predict, peer_rows, thread_count=options.jobs or -1)
    batch, their_batch = medians([lambda: model.predict(part.X_test), peer_batch], _STARTS)
    own_start, peer_start = starts(model, record, peer, cells)
    row(
        name,
        *(f"{value:.2f}" for value in (from_frame, from_dict, theirs)),
        f"{batch / their_batch:.1f}",
        f"{own_start:.2f} ({peer_start:.2f})",
        f"{refit:.2f} ({fit:.2f})",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder that holds suite/")
    parser.add_argument("--tables", nargs="+", default=TABLES, help="tables of the suite")
    parser.add_argument("--jobs", type=int, help="threads for every model; by default all")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    one_row = "One row of a frame, ms", "As a dict", "CatBoost, of a frame"
    others = "Import, load and predict, s (CatBoost)", "Refit, s (fit)"
    heading("Table", *one_row, "All test rows, over CatBoost's time", *others)
    for name in options.tables:
        measure(name, options)
    print("\nTargets: one row as quick as CatBoost; a batch and a start in twice its time;")
    print("a refit in a third of a fit.")


if __name__ == "__main__":
    main()
