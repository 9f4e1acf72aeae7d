"""Running a command in this process, and a small table whose structure is known."""

import contextlib
import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gramian.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


class Terminal(io.StringIO):
    def isatty(self):
        return True


def gramian(*arguments, errors=io.StringIO):
    out, err = io.StringIO(), errors()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as leaving:
            return Result(leaving.code, out.getvalue(), err.getvalue())
    raise AssertionError("main() must exit with a status")


def plants(rows=150, seed=0):
    """`kind` follows width plus length, and `mass` width. `soil` and `noise` mean nothing."""
    rng = np.random.default_rng(seed)
    width, length, noise = rng.normal(size=(3, rows)).round(2)
    return pd.DataFrame(
        {
            "width": width,
            "length": length,
            "noise": noise,
            "soil": rng.choice(["clay", "sand", "peat"], rows),
            "kind": np.where(width + length > 0, "fern", "moss"),
            "mass": (10 + 3 * width + rng.normal(0, 0.5, rows)).round(2),
        }
    )


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path
