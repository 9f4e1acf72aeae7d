"""Model files hold each kind of value exactly, and refuse what they cannot hold."""

import datetime
import decimal
import errno
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from kernel_cases import (
    GRAPH,
    NUMERIC,
    STRING,
    RationalQuadratic,
    graphs,
    numbers,
    smallest,
    strings,
)
from numpy.testing import assert_array_equal
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian.files.models import describe
from gramian.kernels import RBF, Custom, Spectrum
from gramian.kernels.algebra import Sum
from gramian.kernels.notation.text import user_code
from gramian.rkhs import Function, mercer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gram"


def reopened(value, path, functions=None):
    gm.save(value, path)
    return gm.load(path, functions)


@pytest.mark.parametrize(
    ("family", "rows"), [(NUMERIC, numbers), (STRING, strings), (GRAPH, graphs)]
)
def test_functions_of_every_kernel_give_the_same_values(family, rows, path):
    for kernel in family:
        f = Function(kernel, rows(9), np.linspace(-1, 1, 9), 0.1)
        found = reopened(f, path, {code.__name__: code for code in user_code(kernel)})
        assert found.kernel == kernel
        assert_array_equal(found(rows(5, seed=1)), f(rows(5, seed=1)))


def test_tables_sparse_rows_and_expansions(path):
    frame = pd.DataFrame({"x": numbers(6)[:, 0], "dna": strings(6), "unused": [None, "a"] * 3})
    frame["day"] = pd.date_range("2020-01-01", periods=6)
    sparse = sp.csr_array(sp.random(6, 900, density=0.01, random_state=0))
    for kernel, rows in [(RBF().on("x") * Spectrum(1).on("dna"), frame), (RBF(), sparse)]:
        expansion = mercer(kernel, rows, 3)
        assert_array_equal(reopened(expansion, path).features(rows), expansion.features(rows))


def test_plain_values_keep_their_types(path):
    values = [
        *(None, True, 2**70, -0.0, float("inf"), float("nan"), "\ud800é\0", b"\xff", ((), [1])),
        *({1: 2, "1": {}, (1, 2): None}, frozenset({1, 2.5}), decimal.Decimal("1.10")),
        *(datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 1, 5, tzinfo=datetime.UTC)),
        *(np.float32(0.1), np.bool(True), np.uint64(2**64 - 1), np.datetime64("2020-01-01")),
        gm.Certificate(0.2, 0.1, 9, 0.05, per_class={1: gm.Certificate(1.0, 0.0, 0, 0.01)}),
    ]
    assert repr(reopened(values, path)) == repr(values)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(9, dtype=">i2")[::-2],
        np.empty((0, 4)),
        np.array(["é", "long"]),
        np.array([["a", "", "\0😀"]], dtype=object),
        np.array([1, "1", None], dtype=object),
        np.array(["2020-01-01", "NaT"], dtype="M8[s]"),
        np.zeros(10**6),  # Packs further than a reader allows, so it is stored as it is.
    ],
)
def test_arrays_come_back_equal_and_writable(array, path):
    found = reopened(array, path)
    assert_array_equal(found, array)
    assert found.dtype == array.dtype.newbyteorder("=") and found.flags.writeable


def test_other_tools_can_read_a_file(path):
    gm.save(Function(RBF(2), [0, 1], [3, 4]), path, notes={"target": "price"})
    with zipfile.ZipFile(path) as archive:
        name, fields = json.loads(archive.read("manifest.json"))["model"]["object"]
        coef = np.load(io.BytesIO(archive.read(f"{fields['coef']['array']}.npy")))
    assert (name, coef.tolist()) == ("Function", [3, 4])
    assert describe(path) == {
        "format": 3,
        "version": gm.__version__,
        "class": "Function",
        "kernel": "RBF(lengthscale=2.0)",
        "functions": [],
        "notes": {"target": "price"},
        "bytes": path.stat().st_size,
    }


def test_the_same_model_gives_the_same_bytes(path):
    gm.save(Function(RBF(), numbers(9), np.arange(9)), path)
    first = path.read_bytes()
    gm.save(gm.load(path), path)
    assert path.read_bytes() == first


def test_code_is_asked_for_by_name(path):
    gm.save(Custom(smallest) + RationalQuadratic(1).warp(np.sqrt), path)
    assert describe(path)["functions"] == ["RationalQuadratic", "smallest"]
    with pytest.raises(ValueError, match=r"functions=\{'smallest'"):
        gm.load(path, {"RationalQuadratic": RationalQuadratic})


def namesake():
    def smallest(X, Z):
        return X @ Z.T

    return smallest


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Custom(lambda X, Z: X @ Z.T), "Define it with def"),
        (Custom(smallest) + Custom(namesake()), "two different functions"),
        (StandardScaler(), "type StandardScaler"),
        (Function(Custom(smallest), [object()], [1]), "centers holds a value of type object"),
        (np.zeros(2, complex), "array of complex128"),
        (nested(40), "nested more than 32 deep"),
        (Sum.of(*[RBF(1)] * 12_001), "more than 12,?000 kernels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_save_leaves_the_old_file(value, message, path):
    gm.save(RBF(1), path)
    with pytest.raises(ValueError, match=f"Cannot save.*{message}"):
        gm.save(value, path)
    assert gm.load(path) == RBF(1) and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_an_interrupted_save_leaves_the_old_file(failure, path, monkeypatch):
    def fail(*args, **kwargs):
        raise failure

    gm.save(RBF(1), path)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        gm.save(np.ones(3), path)
    assert gm.load(path) == RBF(1) and list(path.parent.iterdir()) == [path]
