"""What is written replaces nothing of another kind, and is as private as its source."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from command_line import gramian, plants, saved

import gramian as gm
from gramian.data import words

# Windows has no such permissions: there a file has its folder's rights.
MODES = [0o600, 0o640, 0o644] if os.name == "posix" else [0o666]
QUICK = "--target", "kind", "--kernel", "RBF()", "--model", "ridge"
COMMAND = [sys.executable, "-m", "gramian"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    frame, path = plants(60), tmp_path_factory.mktemp("model") / "model.gram"
    gm.save(gm.SVC().fit(frame[["width", "length"]], frame.kind), path)
    return path


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    plants(60).to_parquet("parts/p0.parquet")
    for name in "ab":
        saved(plants(60), Path(f"{name}.csv"))
    before = os.umask(0o022)
    yield tmp_path
    os.umask(before)


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    "line",
    [
        "fit parts --target kind --out parts/p0.parquet",
        "fit a.csv --target kind --out b.csv",
        "fit a.csv --target kind --report b.csv",
        "relate a.csv b.csv --report parts/p0.parquet",
        "export MODEL --out b.csv",
        "predict MODEL a.csv --out b.csv",
        "predict MODEL a.csv --out parts/../a.csv",
        "embed a.csv --out b.csv",
        "embed a.csv --out MODEL",
    ],
)
def test_a_command_replaces_no_file_of_another_kind(here, model, line):
    before = contents(here) | contents(model.parent)
    result = gramian(*(model if word == "MODEL" else word for word in line.split()))
    assert result.status == 1 and "Choose another name" in result.err
    assert contents(here) | contents(model.parent) == before


def test_standard_input_is_an_input(here, model, monkeypatch):
    saved(plants(9).assign(prediction="fern"), path := Path("scored.csv"))
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "one of this command's files" in gramian("predict", model, "-", "--out", path).err
    assert "width" in path.read_text()


def test_python_replaces_no_table(here, model):
    for write in (gm.save, gm.export_onnx):
        with pytest.raises(ValueError, match=r"b\.csv exists and is not"):
            write(gm.load(model), "b.csv")
        write(gm.load(model), write.__name__)
        write(gm.load(model), write.__name__)
    assert Path("b.csv").read_bytes() == Path("a.csv").read_bytes()


@pytest.mark.parametrize("flags", [[], ["--json"], ["--keep", "soil"]])
def test_results_replace_results(here, model, flags):
    for _ in range(2):
        assert gramian("predict", model, "a.csv", "--out", "out.csv", *flags).status == 0


@pytest.mark.parametrize("mode", MODES)
def test_results_are_no_more_readable_than_their_source(here, model, mode):
    Path("out.csv").write_text("prediction\n")
    model = shutil.copy(model, here)
    for source in ("a.csv", "parts/p0.parquet"):
        Path(source).chmod(mode)
    for source, out in [("a.csv", "out.csv"), ("parts", "new.csv")]:
        assert gramian("predict", model, source, "--out", out).status == 0
        assert mode_of(out) == mode


def test_a_model_and_its_export_stay_private_and_say_what_they_hold(here):
    Path("parts").chmod(MODES[0] | 0o100)
    fit = gramian("fit", "parts/p0.parquet", *QUICK, "--out", "m.gram")
    export = gramian("export", "m.gram", "--out", "m.onnx")
    assert mode_of("m.gram") == mode_of("m.onnx") == MODES[0]
    for result in (fit, export):
        assert "training rows, with the words of 'soil'" in " ".join(result.out.split())


def test_an_output_that_cannot_be_replaced_is_refused_before_the_work(here, model, monkeypatch):
    def locked(path, mode="r", *args, opened=Path.open, **options):
        if path.name == "out.csv" and mode == "r+b":
            raise PermissionError(13, "Permission denied")
        return opened(path, mode, *args, **options)

    Path("out.csv").write_text("prediction\n")
    monkeypatch.setattr(Path, "open", locked)
    result = gramian("predict", model, "absent.csv", "--out", "out.csv")
    assert "open in another program" in result.err


def test_a_closed_pipe_ends_the_command_quietly(here, model):
    reading, writing = os.pipe()
    os.close(reading)
    line = [*COMMAND, "predict", model, "a.csv", "--na", "*"]
    result = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


INTERRUPTED = """
import signal, gramian.cli.commands.predict as command
command.write_csv = lambda batches, file: signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
from gramian.cli import main
main()
"""


def test_an_interruption_leaves_nothing_behind(here, model):
    before = contents(here)
    line = [sys.executable, "-c", INTERRUPTED, "predict", model, "a.csv", "--out", "out.csv"]
    assert subprocess.run(line, capture_output=True, check=False).returncode == 130
    assert contents(here) == before


WORDS = ["plain", "two words", "it's", 'a "b" & c', "<5", "12.5%", "%PATH%", "", "a b\\", "*"]


def test_suggested_words_come_through_this_systems_shell():
    line = words.quoted(sys.executable, "-Sc", "import sys; print(ascii(sys.argv[1:]))", *WORDS)
    assert subprocess.check_output(line, shell=True, text=True).strip() == ascii(WORDS)


def test_words_for_cmd_have_double_quotes(monkeypatch):
    monkeypatch.setattr(words, "os", SimpleNamespace(name="nt"))
    assert words.flag("drop", "unit price") == '--drop "unit price"'
    assert words.quoted("--na=<5", r"C:\data\a.csv") == r'"--na=<5" C:\data\a.csv'
