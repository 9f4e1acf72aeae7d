"""The flags and the verdict for counts, quantiles and monotone columns."""

import numpy as np
import pandas as pd
import pytest
from command_line import gramian
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance

import gramian as gm
from gramian.data.target import guess_task

RNG = np.random.default_rng(0)
POLICIES = pd.DataFrame({"age": RNG.uniform(18, 80, 900), "years": RNG.uniform(0.1, 1, 900)})
POLICIES["claims"] = RNG.poisson(POLICIES.years * np.exp((30 - POLICIES.age) / 20))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pricing")
    data, model = folder / "policies.csv", folder / "m.gram"
    POLICIES[:500].to_csv(data, index=False)
    flags = "--target", "claims", "--exposure", "years", "--monotone", "age=-1", "--json"
    return gramian("fit", data, *flags, "--out", model).json, data, model


def test_the_verdict_leads_with_the_deviance_and_the_totals(fitted):
    answer, model = fitted[0], gm.load(fitted[2])
    held, trained = POLICIES.iloc[model.holdout_rows_], POLICIES[:500].drop(model.holdout_rows_)
    flat = held.years * trained.claims.sum() / trained.years.sum()
    assert answer["conclusion"].startswith("The Poisson deviance") and model.monotone == {"age": -1}
    for name, predicted in (("deviance", model.predict(held)), ("flat_deviance", flat)):
        assert answer[name] == pytest.approx(mean_poisson_deviance(held.claims, predicted))
    tenths = pd.DataFrame(answer["tenths"])
    totals = held.years.sum(), held.claims.sum(), model.predict(held).sum()
    assert_allclose(tenths[["exposure", "actual", "expected"]].sum(), totals)
    assert len(tenths) == 10 and (tenths.expected / tenths.exposure).is_monotonic_increasing


def test_later_files_bring_their_exposure(fitted, tmp_path):
    model, later = gm.load(fitted[2]), POLICIES[500:]
    later.to_csv(path := tmp_path / "later.csv", index=False)
    rows = pd.DataFrame(gramian("predict", fitted[2], path, "--quantiles", "0.1,0.9").rows)
    expected = np.c_[model.predict(later), model.predict_quantiles(later, [0.1, 0.9])]
    assert_allclose(rows[["prediction", "quantile_0.1", "quantile_0.9"]].astype(float), expected)
    answer = gramian("certify", fitted[2], path, "--json").json
    assert answer["deviance"] == pytest.approx(mean_poisson_deviance(later.claims, expected[:, 0]))
    bound = answer["certificate"]["bound"]
    assert bound == pytest.approx(model.recalibrate(later, later.claims).certificate_.bound)
    later.assign(years=0).to_csv(path, index=False)
    assert "exposure must be above 0" in gramian("predict", fitted[2], path).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--monotone", "age"], "not COLUMN=1 or COLUMN=-1"),
        (["--exposure", "claims"], "is the target"),
        (["--loss", "poisson", "--task", "classification"], "for regression"),
        (["--loss", "gamma"], "zeros, but the Gamma"),
    ],
)
def test_flags_that_cannot_be_met(fitted, flags, message):
    result = gramian("fit", fitted[1], "--target", "claims", *flags)
    assert result.status and message in result.err


@pytest.mark.parametrize(
    ("rows", "task"),
    [
        ([4660, 320, 20, 1, 2], "regression"),
        ([360, 370, 180, 60, 20, 4], "regression"),
        ([1650, 290, 170], "classification"),
        ([160, 55, 36, 35, 13], "classification"),
        ([500, 20, 300, 4], "classification"),
    ],
)
def test_whole_numbers_that_die_away_are_counts(rows, task):
    assert guess_task(np.repeat(np.arange(len(rows)), rows)) == task
