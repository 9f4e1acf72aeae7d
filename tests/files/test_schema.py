"""The schema, not the layout of the code, decides what a file holds."""

import dataclasses
import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from estimator_cases import cloud

import gramian as gm
from gramian.files.schema import TYPES
from gramian.files.schema.steps import add, drop, rename, when_fitted
from gramian.files.schema.stored import Estimator, Record, Retired, _attributes

X, SIGNAL, _ = cloud(30)


def reopened(model, folder):
    gm.save(model, folder / "model.gram")
    return gm.load(folder / "model.gram")


@pytest.mark.parametrize("name", [n for n in TYPES if not isinstance(TYPES[n], Retired)])
def test_every_argument_of_a_stored_type_is_a_field(name):
    stored = TYPES[name]
    assert f"{stored.kind.__module__}.{stored.kind.__name__}" == stored.path
    assert set(_attributes(stored.fields).values()) == set(
        inspect.signature(stored.kind).parameters
    )


def test_every_public_estimator_is_stored():
    estimators = {name for name in gm.__all__ if hasattr(getattr(gm, name), "fit")}
    assert estimators == {name for name, stored in TYPES.items() if isinstance(stored, Estimator)}


def test_a_namesake_is_not_taken_for_a_stored_type(tmp_path):
    namesake = dataclasses.make_dataclass("Plan", ["solver"])
    with pytest.raises(ValueError, match="type Plan"):
        gm.save(namesake("mine"), tmp_path / "model.gram")


def test_a_field_keeps_its_name_when_the_code_changes():
    stored = Record("learning.diagnosis.Diagnosis", "word:verdict nearest typical")
    fields = {"word": "fine", "nearest": 0.5, "typical": 0.1}
    assert stored.build(fields).verdict == "fine"
    assert stored.fields_of(stored.build(fields)) == fields


def test_only_the_steps_after_a_files_format_run():
    steps = [rename(3, word="verdict"), drop(3, "old"), add(2, word="fine"), add(3, typical=0.1)]
    stored = Record("learning.diagnosis.Diagnosis", "verdict nearest typical", steps)
    assert stored.migrated({"old": 1}, 1) == {"verdict": "fine", "typical": 0.1}
    assert stored.migrated({"old": 1}, 2) == {"typical": 0.1}
    assert stored.migrated({"old": 1}, 3) == {"old": 1}


def test_an_unfitted_estimator_gains_no_fitted_field():
    steps = [add(3, C=2, size_=0), when_fitted(3, lambda fields: fields | {"C": fields["plan_"]})]
    stored = Estimator("estimators.SVC", "C", steps, fitted="plan_ size_")
    assert stored.migrated({}, 2) == {"C": 2}
    assert stored.migrated({"plan_": 5}, 2) == {"C": 5, "plan_": 5, "size_": 0}


def test_what_a_user_sets_on_an_estimator_is_kept(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = gm.SVC().set_fit_request(sample_weight="size").fit(X, SIGNAL > 0)
        model.owner = "risk team"
        found = reopened(model, tmp_path)
        assert found.get_metadata_routing().fit.requests == {"sample_weight": "size"}
    assert found.owner == "risk team"
    np.testing.assert_array_equal(found.predict(X), model.predict(X))
    mapped = reopened(gm.KernelPCA(2).set_output(transform="pandas").fit(X), tmp_path).transform(X)
    assert isinstance(mapped, pd.DataFrame)
