"""Every estimator on a PyTorch device, against the default path."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimator_cases import AUTO, MACHINES, assert_same_outputs, fitted, outputs

import gramian as gm
from gramian.kernels import RBF, Laplacian, Linear, Matern, Spectrum

torch = pytest.importorskip("torch")

X = np.random.default_rng(0).normal(size=(3200, 3))
SIGNAL = X @ [1, 0.5, 0.2] + 0.3 * np.random.default_rng(1).normal(size=len(X))
TABLE = pd.DataFrame({"x": X[:90, 0], "text": [f"{value:.3f}" for value in X[:90, 1]]})
# Rows and options. The last 30 rows are new.
SMALL = {
    "exact": (X[:90], {"kernel": Matern() + 0.5 * Laplacian()}),
    "landmarks": (X[:200], {"rank": 20}),
    "features": (X[:90], {"kernel": "poly", "degree": 2, "coef0": 1}),
    "sparse": (sp.csr_array(sp.hstack([X[:90], sp.eye(90, 900)])), {}),
    "table": (TABLE, {"kernel": RBF().on("x") + Spectrum(2).normalized().on("text")}),
    "precomputed": (RBF(2)(X[:90], X[:60]), {"kernel": "precomputed"}),
}


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request, monkeypatch):
    def refuse(*args, **kwargs):
        raise TypeError("A tensor was used as a NumPy array, which fails on a card.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    return torch.device(request.param)


@pytest.fixture
def sent(monkeypatch):
    """The shapes of the arrays that went to the device."""
    shapes, send = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda host: shapes.append(host.shape) or send(host))
    return shapes


def assert_parity(name, rows, options, device, tolerance, leave_out=()):
    size = rows.shape[0] - 30
    found, expected = (
        outputs(
            fitted(name, rows[:size], SIGNAL[:size], device=d, **options), rows[size:], leave_out
        )
        for d in (device, None)
    )
    assert_same_outputs(found, expected, tolerance)


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("name", MACHINES)
def test_every_estimator(name, kind, device, sent):
    rows, options = SMALL[kind]
    options = options | ({"tol": 1e-9} if "SV" in name else {})
    assert_parity(name, rows, options, device, 1e-6, ["residual"] * (kind == "precomputed"))
    # A few explicit features are quicker on the host.
    assert sent or kind == "features"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVC", {"probability": False}),
        ("SVR", {"kernel": "linear"}),
        ("KernelRidge", {}),
        ("KernelRidge", {"rank": 60, "loss": "huber"}),
        ("KernelPCA", {}),
    ],
)
def test_the_iterative_solvers(name, options, device, sent):
    assert_parity(name, X, options, device, 5e-3)
    assert sent


@pytest.mark.parametrize("fused", [True, False])
def test_learning_a_kernel(fused, device, sent):
    start = Matern([1, 1, 1]) if fused else Matern([1, 1, 1]) * (1 + Linear())
    found, expected = (
        gm.learn_kernel(start, X[:80], np.sin(X[:80]).sum(axis=1), device=d) for d in (device, None)
    )
    found, expected = (kernel.get_params()["lengthscale"] for kernel in (found, expected))
    assert found == pytest.approx(expected, rel=1e-2)
    # Where only lengthscales are learned, a step is one compiled pass on the host.
    assert sent or fused


@pytest.mark.parametrize("name", AUTO)
def test_the_auto_models(name, device, sent):
    assert_parity(name, X[:180], {}, device, 2e-2, ["predict_set"])
    assert sent


WITHOUT_TORCH = """
import pathlib, sys
import numpy as np

class Missing:
    def find_spec(name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")

sys.meta_path.insert(0, Missing)
import gramian as gm

for path in pathlib.Path().glob("*.gram"):
    model = gm.load(path)
    predict = getattr(model, "transform", None) or model.predict
    np.save(path.with_suffix(".npy"), np.asarray(predict(np.eye(3))).tolist())
try:
    gm.SVC(device="cuda").fit([[0], [1]], [0, 1])
except ImportError as error:
    print(error)
"""


def test_models_load_and_predict_without_pytorch(device, tmp_path):
    models = {name: fitted(name, X[:80], SIGNAL[:80], device=device) for name in MACHINES + AUTO}
    for name, model in models.items():
        gm.save(model, tmp_path / f"{name}.gram")
    message = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path, text=True
    )
    assert "Install Gramian's 'gpu' extra" in message
    for name, model in models.items():
        method = "transform" if hasattr(model, "transform") else "predict"
        found = {method: np.load(tmp_path / f"{name}.npy")}
        assert_same_outputs(found, {method: getattr(model, method)(np.eye(3))}, 1e-4)


@pytest.mark.parametrize("name", MACHINES + AUTO)
def test_a_missing_card_is_named_by_every_estimator(name):
    with pytest.raises(ValueError, match="CUDA cards"):
        fitted(name, X[:80], SIGNAL[:80], device="cuda:99")
