"""Exported Auto models, run by ONNX Runtime, beside `predict` on the tables of the suite.

Run `python -m benchmarks.export DATA_FOLDER`. A difference is of probabilities, or of values over
their standard deviation. Every tenth test row is also given missing values and a new level.
"""

import argparse
import datetime
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import gramian as gm
from benchmarks import suite

TARGET = 1e-4
_ROWS = 500


def feed(session, frame):
    """A data frame as the inputs of an exported Auto model."""
    inputs = {}
    for wanted in session.get_inputs():
        column = frame[wanted.name]
        if wanted.type == "tensor(string)":
            values = column.astype(object).fillna("").astype(str).to_numpy(object)
        elif column.dtype.kind == "M":
            values = (column.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        elif any(isinstance(cell, datetime.time) for cell in column):
            values = pd.to_timedelta(column.astype(str)).dt.total_seconds().to_numpy()
        else:
            values = np.array(column.tolist(), float)
        inputs[wanted.name] = values.reshape(len(frame), -1)
    return inputs


def disturbed(frame, kinds):
    """With faults, and with dates, times and booleans as such: ONNX takes no words for them."""
    frame, rng = frame.copy(), np.random.default_rng(0)
    for name, kind in kinds.items():
        if kind == "date":
            frame[name] = pd.to_datetime(frame[name])
        elif kind == "time":
            frame[name] = pd.to_datetime(frame[name], format="mixed").dt.time
        elif kind == "boolean":
            frame[name] = frame[name].astype(str).str.lower().isin(["yes", "true"])
        elif kind == "category":
            frame[name] = frame[name].astype(object).mask(rng.random(len(frame)) < 0.03, "new")
        frame[name] = frame[name].mask((frame.index % 10 == 0) & (rng.random(len(frame)) < 0.3))
    return frame


def difference(model, frame):
    """The largest, and the share of rows with another class."""
    rows = disturbed(frame[:_ROWS], model.columns_)
    with tempfile.TemporaryDirectory() as folder:
        gm.export_onnx(model, path := Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(path)
    found, expected = session.run(None, feed(session, rows)), model.predict(rows)
    if not hasattr(model, "classes_"):
        return np.abs(found[0] - expected).max() / expected.std(), 0.0
    return np.abs(found[1] - model.predict_proba(rows)).max(), np.mean(found[0] != expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--models", type=Path, help="Read TABLE.gram from here in place of a fit.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| Table | Largest difference (target {TARGET:g}) | Other class |\n|---|---|---|")
    for name in arguments.tables or suite.tasks(arguments.folder):
        part = suite.split(arguments.folder, name, 0)
        if arguments.models:
            model = gm.load(arguments.models / f"{name}.gram")
        else:
            model = suite.auto(part.task).fit(part.X, part.y)
        if "text" in model.columns_.values():
            print(f"| {name} | not exported: it has text | |", flush=True)
            continue
        largest, others = difference(model, part.X_test)
        print(f"| {name} | {largest:.1e} | {others:.1%} |", flush=True)


if __name__ == "__main__":
    main()
