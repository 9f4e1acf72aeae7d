"""`suggest` and its command, on functions whose optimum is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import gramian
from scipy.integrate import quad
from scipy.spatial.distance import pdist
from scipy.stats import norm

import gramian as gm
from gramian.experiments.acquisition import log_expected_improvement

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.full_search]
RNG = np.random.default_rng(0)
DONE = pd.DataFrame(
    {
        "heat": RNG.uniform(20, 90, 18).round(1),
        "layers": RNG.integers(1, 9, 18),
        "base": RNG.choice(["KOH", "NaOH", "Et3N"], 18),
    }
)
BOUNDS = {"heat": (20, 90), "layers": (1, 8)}


def laboratory(rows):
    """At its best, 0, for 63 degrees, 3 layers and NaOH."""
    return -(((rows.heat - 63) / 20) ** 2) - ((rows.layers - 3) / 3) ** 2 - (rows.base != "NaOH")


def test_a_few_rounds_find_the_optimum_of_numbers_whole_numbers_and_words():
    done = DONE
    for _ in range(3):
        new = gm.suggest(done, -laboratory(done), BOUNDS, n=2, maximize=False)
        assert new.dtypes.equals(DONE.dtypes) and new.heat.between(20, 90).all()
        done = pd.concat([done, new])
    assert laboratory(done).max() > -0.01 > laboratory(DONE).max() and not done.duplicated().any()


def test_a_batch_is_spread_out_though_the_results_are_noisy():
    x = np.linspace(0, 1, 15)[:, None]
    y = np.sin(3 * x[:, 0]) + np.random.default_rng(0).normal(0, 0.25, 15)
    assert pdist(gm.suggest(x, y, n=3)).min() > 0.03


def test_a_running_row_counts_as_one_of_the_batch():
    x = np.array([[0.0], [0.2], [0.45], [0.8], [1.0]])
    y, grid = np.sin(7 * x[:, 0]), np.linspace(0, 1, 41)[:, None]
    first, second = gm.suggest(x, y, candidates=grid, n=2)
    assert gm.suggest(np.r_[x, [first]], [*y, None], candidates=grid) == [second] != first


@pytest.mark.parametrize(("lead", "deviation"), [(0.3, 1), (-2, 0.5), (-30, 1), (50, 1)])
def test_the_expected_improvement_is_the_integral(lead, deviation):
    peak = norm.logpdf(max(lead, 0), lead, deviation)
    area = quad(lambda t: t * np.exp(norm.logpdf(t, lead, deviation) - peak), 0, max(lead, 0) + 6)
    found = log_expected_improvement(np.array([lead]), np.array([deviation]))
    assert found == pytest.approx(np.log(area[0]) + peak, abs=1e-6)


def test_without_results_the_space_is_filled():
    new = gm.suggest(
        None, None, {"rate": (1e-5, 1e-1), "share": (0, 1), "depth": range(5, 6)}, n=12
    )
    points = np.c_[(np.log10(new["rate"]) + 5) / 4, new["share"]]
    # Twelve random points would have a pair within about 0.05.
    assert pdist(points).min() > 0.15 and set(new["depth"]) == {5}


def test_candidates_come_back_whole_within_bounds_and_once():
    stock = pd.concat([DONE, DONE.assign(layers=3), DONE.assign(layers=3)], ignore_index=True)
    stock["shelf"] = "top"
    left = stock[18:36].query("base == 'NaOH' and @DONE.layers.values != 3")
    with pytest.warns(UserWarning, match=f"Only {len(left)} of the experiments"):
        new = gm.suggest(DONE, laboratory(DONE), {"base": ["NaOH"]}, candidates=stock, n=30)
    assert new.sort_index().equals(left)
    with pytest.raises(ValueError, match="has been run, or is running"):
        gm.suggest(DONE[:2], [1, None], candidates=DONE[:2])


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        (pl.DataFrame(DONE[:2].to_dict("list")), pl.DataFrame),
        (DONE[:2].to_dict("list"), dict),
        (DONE[:2].to_dict("records"), list),
        (DONE[:2].to_numpy(), np.ndarray),
    ],
)
def test_the_rows_are_of_the_kind_that_was_given(rows, kind):
    new = gm.suggest(rows, [1, 2], [(20, 90), [2, 4], ["KOH"]])
    heat, layers, base = pd.DataFrame(new.to_dicts() if kind is pl.DataFrame else new).iloc[0]
    assert isinstance(new, kind) and 20 <= heat <= 90 and layers in (2, 4) and base == "KOH"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"hat": (1, 2)}}, "no column 'hat'. Did you mean 'heat'"),
        ({"bounds": {"heat": (90, 20)}}, "bound on 'heat' is empty"),
        ({"bounds": {"base": []}}, "bound on 'base' is empty"),
        ({"bounds": {"base": (1, 2)}}, "must list its values"),
        ({"bounds": {"base": "KOH"}}, "must be a pair"),
        ({"bounds": {"heat": ["hot"]}}, "holds numbers"),
        ({"X": DONE.assign(heat=np.nan)}, "'heat' is empty"),
        ({"X": DONE.assign(heat=DONE.heat.shift())}, "'heat' has no value in row 1"),
        ({"y": np.full(18, np.inf)}, "infinity"),
        ({"y": [1, 2]}, "y"),
        ({"n": 0}, "n must be"),
        ({"candidates": DONE[["heat"]]}, "lack the column 'layers'"),
        ({"candidates": DONE, "bounds": {"heat": (0, 1)}}, "no candidate within"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gm.suggest(**{"X": DONE, "y": laboratory(DONE)} | options)


def test_words_that_differ_only_in_letter_case_must_be_declared():
    X, y = pd.DataFrame({"ligand": ["CO", "Co", "CN", "CO"], "heat": [1.5, 2, 3, 4]}), [1, 2, 3, 4]
    for bounds in ({}, {"ligand": ["CO", "CN"]}):
        with pytest.raises(ValueError, match="'ligand' has 'CO' and 'Co'"):
            gm.suggest(X, y, bounds)
    assert gm.suggest(X, y, {"ligand": ["CO", "Co"]}).ligand.isin(["CO", "Co"]).all()
    assert len(gm.suggest(X, y, {"ligand": ["Co"]}, candidates=X.assign(heat=2.5))) == 1


def test_the_command_says_what_it_expects_and_draws_its_report(tmp_path):
    table = DONE.assign(run=range(1, 19), score=laboratory(DONE).where(DONE.index != 4))
    table.replace("KOH", "<b>=KOH").to_csv(data := tmp_path / "runs.csv", index=False)
    out, report = tmp_path / "next.csv", tmp_path / "next.html"
    bounds = "--bound", "heat=20:90:2.5", "--bound", "layers=1:8"
    files = "--out", out, "--report", report
    answer = gramian("suggest", data, "--target", "score", *bounds, "-n", 3, *files, "--json").json
    new = pd.read_csv(out)
    assert new.to_dict("records") == [pytest.approx(row) for row in answer["suggestions"]]
    assert (answer["results"], answer["running"]) == (17, 1) and "'run'" in answer["warnings"][0]
    assert (new.heat % 2.5 == 0).all() and laboratory(new).max() > laboratory(DONE).max()
    assert laboratory(new).between(new.lower, new.upper).sum() >= 2
    page = report.read_text()
    assert "Progress" in page and "effect" in page and "<b>=KOH" not in page
    first = gramian("suggest", "--target", "score", "--bound", "base=a,b", "-n", 2, *files)
    assert "cover the settings" in first.out and set(pd.read_csv(out).base) == {"a", "b"}
