"""A truncated, altered, oversized or deeply nested model file is refused, and runs no code."""

import contextlib
import copy
import io
import json
import pickle
import random
import tracemalloc
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from kernel_cases import graphs, numbers, strings

import gramian as gm
from gramian.files.archive import _checksum
from gramian.kernels import RBF, Laplacian, Linear, Spectrum, Subsequence, WeisfeilerLehman
from gramian.rkhs import Function

X = numbers(6)
SPARSE = sp.csr_array(sp.random(6, 900, density=0.01, random_state=0))
FRAME = pd.DataFrame({"x": X[:, 0], "dna": strings(6)})
# Each with rows to evaluate it on.
MODELS = [
    (Function(RBF([1, 2, 3]) + Laplacian(), X, sp.csr_array(X), [1, 2, 3]), X),
    (Function(Linear(), X, X[:, 0], weights=X.T @ X[:, 0]), X),
    (Function(RBF() + Laplacian(), SPARSE, X[:, 0]), SPARSE),
    (Function(RBF().on("x") * Subsequence(2).on("dna") + Spectrum().on("dna"), FRAME, X), FRAME),
    (Function(WeisfeilerLehman(), graphs(6), X[:, 0]), graphs(4)),
]
ODD_VALUES = [
    *(None, True, -1, 0, 1, 2**31, 2**40, 2**70, 1e308, "", "auto", [], [[]], {}, {"float": "nan"}),
    *({"array": 0}, {"array": -1}, {"kernel": None}, {"kernel": "RBF()"}, {"function": "exp"}),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gram"


def members_of(value, path):
    gm.save(value, path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, members, compression=zipfile.ZIP_STORED):
    """With a checksum that fits, so that the checks behind it are reached."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name in sorted(members.keys() - {"checksum"}):
            archive.writestr(name, members[name])
        archive.writestr("checksum", _checksum(archive))


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def header(shape, descr="<f8"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


def holding(model, *arrays, **changes):
    """Members with this JSON, or JSON text, as their model."""
    summary = {
        "version": "",
        "class": "",
        "kernel": None,
        "functions": [],
        "notes": {"dict": [[], []]},
    }
    head = json.dumps({"gramian_format": 1} | summary | changes)[:-1]
    text = f'{head}, "model": {model if isinstance(model, str) else json.dumps(model)}}}'
    contents = [array if isinstance(array, bytes) else npy(array) for array in arrays]
    return {"manifest.json": text} | {f"{n}.npy": data for n, data in enumerate(contents)}


def test_truncations_and_changed_bytes_are_refused_or_harmless(path):
    f = Function(RBF(2), X, X[:, 0])
    gm.save(f, path)
    data, rng, refused = path.read_bytes(), random.Random(0), 0
    for position in range(0, len(data), 3):
        path.write_bytes(data[:position])
        with pytest.raises(ValueError, match="Cannot load"):
            gm.load(path)
        changed = bytearray(data)
        changed[position] ^= rng.randrange(1, 256)
        path.write_bytes(changed)
        try:
            found = gm.load(path)
        except ValueError:
            refused += 1
        else:  # The byte was one that zip readers ignore, such as a date.
            assert (found(X) == f(X)).all()
    assert refused > len(data) / 6


@pytest.mark.parametrize("edited", [False, True])
def test_a_file_can_be_zipped_again_but_not_edited(edited, path):
    members = members_of(RBF(2), path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in reversed(members.items()):
            archive.writestr(name, data.replace(b"=2.0", b"=3.0") if edited else data)
    with pytest.raises(ValueError, match="altered") if edited else contextlib.nullcontext():
        assert gm.load(path) == RBF(2)


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def mutated(members, rng):
    name = rng.choice(sorted(members.keys() - {"checksum"}))
    if name == "manifest.json" or rng.random() < 0.4:
        manifest = json.loads(members["manifest.json"])
        (parent, key), (other, other_key) = rng.choices(places(manifest["model"]), k=2)
        parent[key] = rng.choice([rng.choice(ODD_VALUES), copy.deepcopy(other[other_key])])
        if rng.random() < 0.1:
            del parent[key]
        return members | {"manifest.json": json.dumps(manifest)}
    array = np.load(io.BytesIO(members[name]))
    spiked = array.astype(np.result_type(array, np.int64) if array.dtype.kind in "iuf" else object)
    spiked.flat[rng.randrange(array.size)] = rng.choice([-1, 0, 7, 2**40])
    dtype = rng.choice([bool, np.int8, np.uint64, np.float16, ">f8", "U3", "M8[s]"])
    forms = [array[1:], array[::-1], array.T, array[None], array[..., :1], array[:0], spiked]
    return members | {name: npy(rng.choice(forms) if rng.random() < 0.8 else array.astype(dtype))}


def test_mutated_models_are_refused_or_safe_to_use(path):
    """A missed check would let a compiled loop read out of bounds, or allocate without limit."""
    rng, outcomes = random.Random(0), []
    originals = [(members_of(model, path), rows) for model, rows in MODELS]
    with warnings.catch_warnings(action="ignore"):
        for members, rows in originals * 100:
            write(path, mutated(members, rng))
            try:
                model = gm.load(path)
            except ValueError as error:
                outcomes.append("refused")
                assert len(str(error)) < 700
                continue
            with contextlib.suppress(ValueError, TypeError):
                assert np.isfinite(model(rows)).all()
                outcomes.append("used")
    assert min(outcomes.count("refused"), outcomes.count("used")) > 25


class Trap:
    def __reduce__(self):
        return open, ("made", "w")


ARRAY = {"array": 0}
CSR = [{"array": number} for number in range(3)]
WIDE = {"sparse": [[1, 2**40], *CSR]}
REFUSALS = {
    "format 4, but": lambda: holding(None, gramian_format=4),
    "not a Gramian model": lambda: {"data.csv": "a,b"},
    "no valid 'functions'": lambda: holding(None, functions=3),
    "not plain data": lambda: holding(ARRAY, np.array([Trap()])),
    "no value of this format": lambda: holding({"object": ["os.system", {}]}),
    "'function': 'open'": lambda: holding({"function": "open"}),
    "Cannot read the kernel": lambda: holding({"kernel": "RBF(open('made', 'w'))"}),
    "cannot have the attribute 'predict'": lambda: holding({"object": ["SVC", {"predict": 1}]}),
    "lacks the attribute": lambda: holding({"object": ["SVC", {"plan_": 1}]}),
    "cannot have the attribute 'spare'": lambda: holding({"object": ["Plan", {"spare": 1}]}),
    "used twice": lambda: holding([ARRAY, ARRAY], X),
    "does not match its size": lambda: holding(ARRAY, header((10**6, 10**6))),
    "shape of 0.npy": lambda: holding(ARRAY, header((10**15, 0))),
    "values that": lambda: holding(ARRAY, header((1,), "<U1") + b"\xff" * 4),
    "out of range": lambda: holding({"sparse": [[1, 2], *CSR]}, [1.0], [2], [0, 1]),
    "not well formed": lambda: holding({"sparse": [[2, 2], *CSR]}, [1.0], [0], [0, 1, 0]),
    "an index that": lambda: holding({"graph": [[{}], [0, 1]]}),
    "do not add up": lambda: holding({"strings": CSR[:2]}, np.zeros(3, np.uint8), [1, 1]),
    "one length": lambda: holding({"table": dict(zip("ab", CSR, strict=False))}, [1], [1, 2]),
    "auto": lambda: holding(
        {"object": ["Function", {"kernel": {"kernel": "RBF()"}, "centers": WIDE, "coef": [1]}]},
        *([1.0], [5], [0, 1]),
    ),
    "more than 32 deep": lambda: holding("[" * 40 + "]" * 40),
    "nested too deeply": lambda: holding("[" * 10**5 + "]" * 10**5),
    "lists and objects": lambda: holding("[" + "[]," * 10**6 + "0]"),
    "exceeds 32,000,000 bytes": lambda: holding("0" + " " * 32 * 10**6),
    "16,000,000 characters": lambda: holding(
        [{"kernel": f"RBF({n})" + " " * 8_000_000} for n in "12"]
    ),
    "keys of one hash": lambda: holding({"set": [n * (2**61 - 1) for n in range(5000)]}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_each_kind_of_fault_is_named_within_little_memory(message, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    gm.save(MODELS[0][0], path)  # Imports what loading needs.
    write(path, REFUSALS[message]())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"Cannot load.*{message}"):
            gm.load(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("compression", "size", "message"),
    [(zipfile.ZIP_DEFLATED, 10**6, "50 times its size"), (zipfile.ZIP_BZIP2, 1, "nor deflated")],
)
def test_nothing_is_unpacked_without_limit(compression, size, message, path):
    write(path, holding(ARRAY, np.zeros(size)), compression)
    with pytest.raises(ValueError, match=message):
        gm.load(path)


def test_a_pickle_is_not_opened(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="not a Gramian model file"):
        gm.load(path)
    assert list(path.parent.iterdir()) == [path]
