"""embed, relate, compare and check; the cautions, help and the report."""

import base64
import os
import re
import shutil
import subprocess
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest
from command_line import Terminal, gramian, plants, saved
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA

COMMANDS = ["fit", "predict", "certify", "show", "embed", "relate", "compare", "check", "demo"]
COMMANDS += ["suggest"]
NUMBERS = ["width", "length", "noise"]
MARKUP = "<script>document.title=1</script>[bold]$x_$\x1b[31m"


@pytest.fixture
def data(tmp_path):
    return saved(plants(), tmp_path / "plants.csv")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    text = gramian(command, "--help").out
    assert f"  gramian {command} " in text and "--json" in text


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gramian", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(numpy|matplotlib|duckdb|jinja2)$", imports, re.MULTILINE)


def test_progress_shows_on_a_terminal_only(data, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    shown = gramian("compare", data, data, "--json", errors=Terminal)
    assert "Permuting" in shown.err and not shown.json["changed"]
    assert gramian("compare", data, data, "--quiet", errors=Terminal).err == ""
    assert gramian("compare", data, data).err == ""


def test_embed_is_kernel_pca(tmp_path):
    frame = plants()[[*NUMBERS, "kind"]]
    path, out = saved(frame, tmp_path / "plants.csv"), tmp_path / "map.csv"
    result = gramian("embed", path, "--kernel", "RBF(2)", "--keep", "kind", "--out", out)
    assert result.status == 0, result.err
    written = pd.read_csv(out)
    expected = KernelPCA(2, kernel="rbf", gamma=1 / 8).fit_transform(frame[NUMBERS])
    np.testing.assert_allclose(abs(written.iloc[:, 1:]), abs(expected), atol=1e-5)
    assert written["kind"].tolist() == frame["kind"].tolist()


def test_embed_with_a_target_is_judged_on_held_out_rows(data, tmp_path):
    report = ["--report", tmp_path / "map.html"]
    real = gramian("embed", data, "--target", "kind", "--json", *report).json
    assert real["certificate"]["observed"] < 0.2
    assert (
        gramian("embed", data, "--target", "soil", "--json").json["certificate"]["observed"] > 0.5
    )
    assert "--color mass" in gramian("embed", data, "--target", "mass").err


def test_relate_finds_a_curved_link_and_no_link_in_noise(tmp_path):
    frame = plants()
    path = saved(frame.assign(curve=frame["width"] ** 2), tmp_path / "plants.csv")
    report = ["--report", tmp_path / "related.html"]
    found = gramian("relate", path, "--left", "width", "--right", "curve", "--json", *report).json
    assert found["related"] and found["cca"]["correlations"][0] > 0.8
    other = saved(plants(seed=1), tmp_path / "other.csv")
    none = gramian("relate", path, other, "--json").json
    assert not none["related"] and abs(none["cca"]["correlations"][0]) < 0.4


def test_relate_keeps_the_order_of_series(tmp_path):
    shocks = np.random.default_rng(0).normal(size=(3, 300))
    a, b = lfilter([1], [1, -0.97], shocks[:2])
    frame = pd.DataFrame({"a": a, "b": b, "echo": a + shocks[2]})

    def related(frame, right):
        path = saved(frame, tmp_path / "series.csv")
        answer = gramian("relate", path, "--left", "a", "--right", right, "--json").json
        return answer["ordered"], answer["related"]

    assert related(frame, "b") == (True, False)
    assert related(frame, "echo") == (True, True)
    assert related(frame.sort_values("a"), "echo") == (False, True)
    assert related(frame.sample(frac=1, random_state=0), "b") == (False, True)


def test_relate_refuses_rows_that_do_not_pair(data, tmp_path):
    assert "gramian compare" in gramian("relate", data, saved(plants(99), tmp_path / "b.csv")).err
    frame = plants().assign(id=range(150))
    a = saved(frame[["id", "width"]], tmp_path / "a.csv")
    b = saved(frame[["id", "mass"]][::-1], tmp_path / "b.csv")
    assert "'id' is in another order" in gramian("relate", a, b).err


def test_compare_names_the_column_that_moved(data, tmp_path):
    frame = plants(seed=1)
    assert not gramian("compare", data, saved(frame, tmp_path / "b.csv"), "--json").json["changed"]
    moved = frame.assign(noise=frame["noise"] + 1.5, extra=1).rename(columns=str.upper)
    answer = gramian("compare", data, saved(moved, tmp_path / "b.csv"), "--json").json
    assert answer["changed"] and answer["mmd"]["pvalue"] < 0.01
    assert [shift["column"] for shift in answer["shifts"] if shift["pvalue"] < 0.05] == ["noise"]
    assert answer["warnings"] == ["Left out 'EXTRA', which only one file has."]
    swapped = frame.rename(columns={"soil": "noise", "noise": "soil"})
    assert "--drop noise" in gramian("compare", data, saved(swapped, tmp_path / "b.csv")).err


def test_check_against_the_gram_matrix(tmp_path):
    X = plants()[NUMBERS]
    path = saved(X, tmp_path / "numbers.csv")
    answer = gramian("check", "RBF(1)", path, "--json").json
    expected = np.linalg.eigvalsh(np.exp(-cdist(X, X, "sqeuclidean") / 2))[::-1]
    np.testing.assert_allclose(answer["eigenvalues"], expected, atol=1e-8)
    assert answer["is_psd"] and answer["bandwidth"]["verdict"] == "fine"
    assert "too narrow" in gramian("check", "RBF(0.01)", path).out
    assert "too wide" in gramian("check", "RBF(1000)", path).out
    sigmoid = gramian("check", "Sigmoid()", path, "--json").json
    assert not sigmoid["is_psd"] and sigmoid["witness"]


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markup")
    frames = [plants(60, seed).rename(columns={"soil": MARKUP}) for seed in (0, 1)]
    frames[1][MARKUP] = "$a_$ <b>"
    files = [saved(frame, folder / f"{name}.csv") for frame, name in zip(frames, "ab", strict=True)]
    return gramian("compare", *files, "--report", folder / "page.html"), folder / "page.html"


def test_users_text_stays_text(marked_up):
    result, report = marked_up
    assert "\x1b" not in result.out and "[bold]$x_$\\x1b[31m" in result.out
    page = report.read_text("utf-8")
    assert "<script" not in page and MARKUP in unescape(page)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    assert "$a_$ &lt;b&gt;" in base64.b64decode(sources[0].split(",")[1]).decode()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_conclusion_and_the_pictures(marked_up, tmp_path):
    from matplotlib.image import imread

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        *quiet,
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium's sandbox refuses root.
    command += [f"--user-data-dir={tmp_path}", f"--screenshot={tmp_path / 'page.png'}"]
    command += ["--window-size=1100,900", "--dump-dom", marked_up[1].as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Has b.csv changed from a.csv?</title>" in page
    assert "<h1>The data have changed" in page
    # Only the plots use this orange, so they were decoded and drawn.
    pixels = imread(tmp_path / "page.png")[..., :3] * 255
    assert (abs(pixels - (0xE0, 0x82, 0x14)).max(axis=-1) < 3).sum() > 1000
