"""fit, predict, certify, show and demo."""

import io
import os
import resource
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from command_line import gramian, plants, saved
from scipy.stats import beta

import gramian as gm
from gramian.data.readers.tables import read_batches
from gramian.data.words import brief
from gramian.kernels import Mahalanobis

COLUMNS = ["width", "length", "noise", "soil"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    frame = plants()
    frame.loc[:2, "kind"] = None
    frame["soil"] = frame["soil"].str.title()
    data, new = saved(frame, folder / "plants.csv"), saved(plants(200, 1), folder / "new.csv")

    def fit(target, other):
        model, report = folder / f"{target}.gram", folder / f"{target}.html"
        flags = ["--drop", other, "--out", model, "--report", report, "--json"]
        result = gramian("fit", data, "--target", target.upper(), *flags)
        return SimpleNamespace(model=model, report=report, answer=result.json, err=result.err)

    return SimpleNamespace(data=data, new=new, kind=fit("kind", "mass"), mass=fit("mass", "kind"))


def test_fit_says_what_it_read_and_found(fitted):
    answer = fitted.kind.answer
    assert (answer["task"], answer["rows"]) == ("classification", 147)
    assert answer["columns"] == dict.fromkeys(COLUMNS, "number") | {"soil": "category"}
    assert "Left out 3 rows with no 'kind'" in fitted.kind.err
    assert answer["certificate"]["observed"] < answer["certificate"]["bound"] < answer["baseline"]
    assert set(sorted(COLUMNS, key=answer["importance"].get)[-2:]) == {"width", "length"}
    assert gm.kernels.parse(answer["kernel"]) == gm.load(fitted.kind.model).kernel_
    assert fitted.mass.answer["task"] == "regression"


def test_reports_of_fits_have_their_pictures(fitted):
    for title in ("The certificate", "confused", "probabilities", "Which columns matter"):
        assert title in fitted.kind.report.read_text("utf-8")
    assert 'alt="The errors"' in fitted.mass.report.read_text("utf-8")


def test_predictions_are_the_library_s(fitted):
    frame = plants(200, 1)
    model = gm.load(fitted.kind.model)
    rows = gramian("predict", fitted.kind.model, fitted.new, "--probabilities").rows
    assert [row["prediction"] for row in rows] == model.predict(frame).tolist()
    stated = [[float(row[f"probability_{kind}"]) for kind in model.classes_] for row in rows]
    np.testing.assert_allclose(stated, model.predict_proba(frame), atol=1e-9)
    result = gramian("predict", fitted.mass.model, fitted.new, "--intervals", "--coverage", 0.8)
    expected = gm.load(fitted.mass.model).predict_interval(frame, 0.8)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.out))[["lower", "upper"]], expected)


def test_an_untidy_export_gives_the_same_predictions(fitted, tmp_path, monkeypatch):
    frame = plants(200, 1).iloc[:, ::-1].rename(columns=str.upper).assign(remark="x")
    frame["SOIL"] = " " + frame["SOIL"].str.title()
    text = "\ufeffNew plants\r\n" + frame.to_csv(sep=";", decimal=",", lineterminator="\r\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    clean = gramian("predict", fitted.mass.model, fitted.new).rows
    assert gramian("predict", fitted.mass.model, "-").rows == clean
    as_json = gramian("predict", fitted.mass.model, fitted.new, "--json").json["predictions"]
    assert [row["prediction"] for row in as_json] == pytest.approx(
        [float(row["prediction"]) for row in clean]
    )


def test_kept_text_stays_text_and_rows_of_missing_values_are_predicted(fitted, tmp_path):
    names = ["007", "=1+1", "@SUM(A1)", "-3", 'a,"b"', "no measurements"]
    frame = plants(6).assign(name=names)
    frame.loc[5, COLUMNS] = None
    path = saved(frame, tmp_path / "named.csv")
    rows = gramian("predict", fitted.kind.model, path, "--keep", "name").rows
    assert [row["name"] for row in rows] == ["007", "'=1+1", "'@SUM(A1)", *names[3:]]
    assert {row["prediction"] for row in rows} <= {"fern", "moss"}


def test_predict_streams(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "gramian.cli.commands.predict.read_batches", partial(read_batches, cells=6000)
    )
    peaks, out = [], tmp_path / "out.csv"
    for rows in (2000, 8000):
        path = saved(plants(rows).assign(line=range(rows)), tmp_path / "many.csv")
        tracemalloc.start()
        gramian("predict", fitted.mass.model, path, "--keep", "line", "--out", out, "--jobs", 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert pd.read_csv(out)["line"].tolist() == list(range(rows))
    assert peaks[1] < 1.3 * peaks[0]


def test_certify_is_clopper_pearson_on_the_fresh_rows(fitted):
    frame = plants(200, 1)
    errors = int((gm.load(fitted.kind.model).predict(frame) != frame["kind"]).sum())
    answer = gramian("certify", fitted.kind.model, fitted.new, "--delta", 0.01, "--json").json
    assert answer["certificate"]["bound"] == pytest.approx(beta.ppf(0.99, errors + 1, 200 - errors))
    assert "fern" in gramian("certify", fitted.kind.model, fitted.new, "--per-class").out
    assert "90% of predictions" in gramian("certify", fitted.mass.model, fitted.new).out


def test_certify_refuses_the_training_rows_however_they_are_spelled(fitted, tmp_path):
    frame = plants().iloc[::-1, ::-1]
    path = saved(frame.assign(soil=frame["soil"].str.upper()), tmp_path / "again.csv")
    result = gramian("certify", fitted.kind.model, path)
    assert (result.status, result.out) == (1, "") and "evidently trained on" in result.err


@pytest.mark.parametrize("levels", [2, 3, 40])
def test_predict_counts_the_levels_that_the_model_never_saw(levels, tmp_path):
    frame = pd.DataFrame({"ward": [f"w{k % levels}" for k in range(200)], "x": np.sin(range(200))})
    gm.save(gm.AutoRegressor(holdout=0).fit(frame, frame["x"]), model := tmp_path / "m.gram")
    assert not gramian("predict", model, saved(frame, tmp_path / "known.csv")).err
    frame.loc[:2, "ward"] = ["W0", "wrd", "other"]
    result = gramian("predict", model, saved(frame, tmp_path / "new.csv"))
    assert result.status == 0 and "In 2 of 200 rows, 'ward'" in result.err and "'wrd'" in result.err


def test_unseen_labels_are_reported_and_count_as_mistakes(fitted, tmp_path):
    frame = plants(200, 1)
    path = saved(frame.assign(kind=frame["kind"] + "."), tmp_path / "stops.csv")
    refusal = gramian("certify", fitted.kind.model, path)
    assert refusal.status == 1 and "--label fern.=fern" in refusal.err
    flags = ["--label", "fern.=fern", "--json"]
    part = gramian("certify", fitted.kind.model, path, *flags).json
    moss = (frame["kind"] == "moss").sum()
    assert part["unknown_labels"] == {"moss.": moss}
    assert part["certificate"]["rows"] == 200 and part["certificate"]["bound"] > moss / 200
    whole = gramian("certify", fitted.kind.model, path, *flags, "--label", "moss.=moss").json
    clean = gramian("certify", fitted.kind.model, fitted.new, "--json").json
    assert whole["certificate"] == clean["certificate"]


def test_show_repeats_the_fit_and_describes_other_files(fitted, tmp_path):
    shown = gramian("show", fitted.kind.model, "--json").json
    for key in ("certificate", "kernel", "columns", "importance"):
        assert shown[key] == fitted.kind.answer[key]
    assert "Error at most" in gramian("show", fitted.kind.model).out
    gm.save(gm.kernels.RBF(2), tmp_path / "kernel.gram")
    assert "RBF(lengthscale=2.0)" in gramian("show", tmp_path / "kernel.gram").out


def test_a_plain_estimator_that_was_fitted_on_a_frame_predicts(fitted, tmp_path):
    frame, new = plants(), plants(200, 1)
    model = gm.KernelRidge().fit(frame[["width", "length"]], frame["mass"])
    gm.save(model, tmp_path / "ridge.gram")
    rows = gramian("predict", tmp_path / "ridge.gram", fitted.new).rows
    predicted = [float(row["prediction"]) for row in rows]
    assert predicted == pytest.approx(model.predict(new[["width", "length"]]))


def test_groups_a_given_kernel_and_a_given_model(tmp_path):
    path = saved(plants(90).assign(bed=np.arange(90) // 3), tmp_path / "beds.csv")
    flags = ["--group", "bed", "--model", "svm", "--kernel", "Linear()", "--drop", "mass"]
    answer = gramian("fit", path, "--target", "kind", *flags, "--json").json
    assert "bed" not in answer["columns"] and "Linear()" in answer["kernel"]
    assert answer["certificate"]["rows"] == 3 * answer["certificate"]["details"]["groups"]


def test_demo():
    result = gramian("demo")
    assert result.status == 0 and "Error at most" in result.out
    assert "relies most on" in result.out and "top tenth" not in result.out
    assert len(result.out.splitlines()) < 10 and "lengthscale" not in result.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit DATA --target knd", "Did you mean 'kind'"),
        ("fit DATA --target kind --drop noize", "Did you mean 'noise'"),
        ("fit DATA --target kind --drop KIND", "is the target"),
        ("fit DATA --target mass --task classification", "several rows of each"),
        ("fit DATA --target soil --task regression", "'soil'"),
        ("fit DATA --target kind --kernel RBF(-1)", "lengthscale"),
        ("fit DATA --target mass --model fda", "fda"),
        ("fit DATA --target kind --memory-limit lots", "--memory-limit"),
        ("fit DATA --target kind --out DATA", "already one of this command's files"),
        ("fit DATA --target kind --out no/folder.gram", "Cannot write no/folder.gram"),
        ("fit absent.csv --target kind", "absent.csv"),
        ("predict absent.gram DATA", "Cannot read absent.gram"),
        ("predict DATA DATA", "Cannot load"),
        ("predict MODEL DATA --intervals", "--probabilities"),
        ("predict MODEL DATA --out rows.xlsx", "CSV"),
        ("predict MODEL DATA --keep nme", "no column 'nme'"),
        ("certify MODEL DATA --label a=b", "OLD=NEW"),
    ],
)
def test_bad_input_gets_one_line(fitted, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    paths = {"DATA": fitted.data, "MODEL": fitted.kind.model}
    result = gramian(*(paths.get(word, word) for word in command.split()))
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "fit DATA --target kind --kernel Linear() --out OUT",
        "predict MODEL DATA --out OUT",
        "embed DATA --out OUT",
        "check RBF() DATA --report OUT",
    ],
)
def test_a_full_disk_leaves_the_earlier_file_whole(fitted, tmp_path, command):
    out = tmp_path / "earlier"
    paths = {"DATA": fitted.data, "MODEL": fitted.kind.model, "OUT": out}
    arguments = [paths.get(word, word) for word in command.split()]
    # This first run also fills the caches of compiled code and of Matplotlib.
    assert gramian(*arguments).status == 0
    earlier, limits = out.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        result = gramian(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1 and f"Cannot write {out}: File too large" in result.err
    assert out.read_bytes() == earlier and list(tmp_path.iterdir()) == [out]


def test_ctrl_c_leaves_the_earlier_file_whole(fitted, tmp_path):
    out, pipe = tmp_path / "earlier.csv", tmp_path / "pipe"
    out.write_text("earlier")
    os.mkfifo(pipe)
    command = [sys.executable, "-m", "gramian", "predict", fitted.kind.model, pipe, "--out", out]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    # Opening the pipe returns once the command is reading it, with its output already begun.
    with pipe.open("w"):
        assert len(list(tmp_path.iterdir())) == 3
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == "Interrupted.\n"
    assert process.returncode == 130
    assert out.read_text() == "earlier" and set(tmp_path.iterdir()) == {out, pipe}


@pytest.mark.parametrize(("size", "lengthscale"), [(2, "[1.0, 1.0]"), (5, "[5 values]")])
def test_a_learned_matrix_is_shown_by_its_rows(size, lengthscale):
    kernel = Mahalanobis((np.eye(size) - 1 / 3).tolist(), [1] * size)
    assert brief(kernel) == f"Mahalanobis(matrix=[{size} rows], lengthscale={lengthscale})"


def test_a_long_kernel_is_shown_without_its_arguments():
    term = Mahalanobis(np.eye(3).tolist(), [1] * 3).on(["mass (kg)", "it's", "c"])
    assert brief(2 * term + term * term) == "2.0 * Mahalanobis + Mahalanobis * Mahalanobis"
