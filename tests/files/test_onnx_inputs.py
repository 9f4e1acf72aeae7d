"""An ONNX file answers awkward rows as `predict` does, or says that it cannot."""

import unicodedata

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from estimator_cases import fitted
from kernel_cases import numbers
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian.export import levels

pytestmark = pytest.mark.filterwarnings("ignore")
PLACES = ["Cook", "München", "Äußere Neustadt", "İzmir", "Izmir", "ΟΔΟΣ", "O'Hare", "a.b (c)+"]
PLACES += ["서울", "ガス", "Việt Nam", "7", "-12", "0", "None", "🙂 ok"]
X = numbers(40)


def session_of(model, folder):
    gm.export_onnx(model, path := folder / "model.onnx")
    return onnxruntime.InferenceSession(path)


def model_of(cells):
    rows = pd.DataFrame({"place": cells})
    return gm.AutoRegressor("RBF()", holdout=0).fit(rows, 100.0 * pd.factorize(rows.place)[0])


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    model = model_of(PLACES * 4)
    return model, session_of(model, tmp_path_factory.mktemp("places"))


def unknown_among(cells, model, session):
    """The marked cells. All others have the answer of `predict`, and a level that it knows."""
    rows = np.array(cells, object)[:, None]
    found, marked = session.run(["prediction", "unknown_level"], {"place": rows})
    assert_allclose(found[~marked], model.predict({"place": cells})[~marked], atol=0.01)
    assert not model.encoder_.unseen_levels(model.encoder_.read({"place": ["", *rows[~marked, 0]]}))
    return rows[marked, 0].tolist()


def respelt(text, rng):
    """In another case, spacing and Unicode form, which may differ from letter to letter."""
    forms = [str.upper, str.lower, str.casefold, lambda c: unicodedata.normalize("NFD", c)]
    spaces = ["", " ", "\N{NO-BREAK SPACE}", "\t ", "\N{IDEOGRAPHIC SPACE}", "\r\n"]
    letters = (" " + rng.choice(spaces) if c == " " else rng.choice(forms)(c) for c in text)
    return rng.choice(spaces) + "".join(letters) + rng.choice(spaces)


def test_every_respelling_of_a_level_is_that_level(places):
    rng = np.random.default_rng(0)
    cells = [respelt(text, rng) for text in [*PLACES, "n/a", ""] * 20]
    cells += [*PLACES, "07", " +7.0", "7,00", "-012", "00", "Äußere\N{NO-BREAK SPACE}Neustadt"]
    cells += ["Ｃｏｏｋ", "O’Hare", "ｶﾞｽ", "７"]  # noqa: RUF001
    assert unknown_among(cells, *places) == []


def test_unknown_levels_are_marked(places):
    cells = ["Cooks", "Co ok", "Munchen", "axb (c)", "70", "7.5", "12", "Cook\nCook", "ızmir"]  # noqa: RUF001
    assert unknown_among(cells, *places) == cells


def test_codes_that_a_category_keeps_apart_stay_apart(tmp_path):
    model = model_of(pd.Categorical(["07", "7", "NA", "8"] * 8))
    cells = [" 07", "7 ", "na ", "08", "", "null", "9"]
    assert unknown_among(cells, model, session_of(model, tmp_path)) == ["9"]


def test_levels_past_the_limit_of_the_patterns_are_looked_up_or_marked(
    places, tmp_path, monkeypatch
):
    monkeypatch.setattr(levels, "_MOST_CHARACTERS", 100)
    session = session_of(places[0], tmp_path)
    assert unknown_among([*PLACES, "COOK", "  Cook"], places[0], session) == ["  Cook"]


def test_thousands_of_levels_stay_within_what_the_runtime_matches_quickly(tmp_path, capfd):
    codes = [f"Über {number}" for number in range(1500)]
    model = gm.AutoRegressor("RBF(1)", rank=5, holdout=0)
    model.fit(pd.DataFrame({"place": pd.Categorical(codes)}), np.arange(1500.0))
    marked = unknown_among([*codes, "  über 0", "  über 999"], model, session_of(model, tmp_path))
    assert marked == ["  über 999"] and not capfd.readouterr().err


@pytest.mark.parametrize("rank", [None, 8])
@pytest.mark.parametrize("name", ["OneClassSVM", "SVC", "KernelRidge", "KernelPCA"])
def test_rows_that_predict_refuses_fail_and_no_rows_give_none(name, rank, tmp_path):
    session = session_of(fitted(name, X, X[:, 0], rank=rank), tmp_path)
    for cell in (np.nan, np.inf, -np.inf):
        with pytest.raises(Exception, match="an input holds NaN or infinity"):
            session.run(None, {"X": np.array([[0, 0, 0], [1, cell, 0]])})
    for some, none in zip(*(session.run(None, {"X": X[:n]}) for n in (1, 0)), strict=True):
        assert none.shape == (0, *some.shape[1:])


def test_an_auto_model_takes_no_rows_and_no_infinity(tmp_path):
    rows = pd.DataFrame({"x": X[:, 0], "place": PLACES[:2] * 20})
    model = gm.AutoClassifier("RBF()", model="svm").fit(rows, np.digitize(X[:, 0], [-0.5, 0.5]))
    session = session_of(model, tmp_path)
    found = session.run(None, {"x": np.empty((0, 1)), "place": np.empty((0, 1), object)})
    assert_array_equal([len(output) for output in found], [0, 0, 0])
    with pytest.raises(ValueError, match="infinit"):
        model.predict({"x": np.inf, "place": "Cook"})
    with pytest.raises(Exception, match="an input holds infinity"):
        session.run(None, {"x": np.array([[np.inf]]), "place": np.array([["Cook"]], object)})


def test_no_factor_lies_next_to_a_product_where_a_runtime_would_round_it(places, tmp_path):
    def check(graph):
        makers = {name: node.op_type for node in graph.node for name in node.output}
        for node in graph.node:
            for name in node.input:
                pair = {node.op_type, makers.get(name)}
                assert pair not in ({"MatMul", "Mul"}, {"MatMul", "Div"})
        bodies = (own.g for node in graph.node for own in node.attribute if own.g.node)
        return sum(map(check, bodies)) + [*makers.values()].count("MatMul")

    gm.export_onnx(places[0], path := tmp_path / "model.onnx")
    assert check(onnx.load(path).graph) >= 2
