"""The files of every release still open, and give the answers that they gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimator_cases import APART, MACHINES, RAW, assert_same_outputs, outputs
from fixtures import write_models

import gramian as gm
from gramian.files.schema import TYPES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
FROZEN = sorted(int(folder.name[-1]) for folder in FIXTURES.glob("format_*"))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        (n, version)
        for n in MACHINES + APART + RAW
        for version in FROZEN
        if TYPES[n].since <= version
    ],
)
def test_frozen_files_give_their_recorded_outputs(name, version):
    folder = FIXTURES / f"format_{version}"
    for path in [folder / f"{name}.gram", *folder.glob(f"{name}-*.gram")]:
        record = json.loads(path.with_suffix(".json").read_text())
        rows = (pd.DataFrame if isinstance(record["rows"][0], dict) else np.array)(record["rows"])
        model = gm.load(path)
        assert type(model).__name__ == name
        # Models that predict in float32 differ a little between processors.
        assert_same_outputs(outputs(model, rows), record["outputs"], 1e-4)


def test_the_writer_of_fixtures_leaves_frozen_ones_alone(tmp_path):
    for stem in write_models.CASES.keys() - {"SVC"}:
        (tmp_path / f"{stem}.gram").write_text("frozen")
    write_models.main(tmp_path)
    assert type(gm.load(tmp_path / "SVC.gram")) is gm.SVC
    assert (tmp_path / "SVR.gram").read_text() == "frozen"
    with pytest.raises(SystemExit, match="Nothing was written"):
        write_models.main(tmp_path)
