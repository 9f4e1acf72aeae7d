import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from gramian.explanation import EffectCurve, Explanation
from gramian.plots.explanations import effect, effects, explanation

VALUES = np.random.default_rng(0).normal(size=(2, 14, 3))
# Matplotlib would fail on these as formulas.
COLUMNS = tuple(f"$x_$ {place}" for place in range(14))
WHY = Explanation(VALUES, np.array([1.0, 2, 3]), COLUMNS, VALUES[..., 0], "score", ("a", "b", "c"))


def test_a_waterfall_leads_from_the_base_to_the_output():
    ax = explanation(WHY, 1, "b", ax=Figure().subplots())
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    assert_allclose(widths[:9], sorted(VALUES[1, :, 1], key=abs, reverse=True)[:9])
    assert_allclose([*starts, 2 + VALUES[1, :, 1].sum()], 2 + np.cumsum([0, *widths]))
    assert ax.get_yticklabels()[-2].get_text() == "5 other columns"
    assert ax.get_xlabel() == "Score of 'b'"
    ax.figure.savefig(io.BytesIO(), format="svg")
    with pytest.raises(ValueError, match="label must be one of"):
        explanation(WHY, label="d")


def test_effect_curves_share_a_scale():
    grids = np.array([1.0, 5]), np.array(["$x_$", None]), np.array([0, 9], "M8[D]")
    curves = [
        EffectCurve(COLUMNS[place], grid, np.array([0.1, 0.2]) * (1 + place), "probability", (1,))
        for place, grid in enumerate(grids)
    ]
    figure = effects(curves, figure=Figure())
    figure.savefig(io.BytesIO(), format="svg")
    assert len({ax.get_ylim() for ax in figure.axes}) == 1
    assert [name.get_text() for name in figure.axes[1].get_xticklabels()] == [
        r"\$x_\$",
        "(missing)",
    ]
    assert_allclose(
        effect(curves[0], ax=Figure().subplots()).lines[0].get_xydata(), [[1, 0.1], [5, 0.2]]
    )


def test_shap_gets_numbers_to_place_points_and_words_to_show():
    shap = pytest.importorskip("shap")
    data = np.array([[3.0, "tea"], [None, "ale"]], object)
    given = Explanation(VALUES[:, :2, 0], 0.5, ("n", "drink"), data, "prediction", ()).to_shap()
    assert isinstance(given, shap.Explanation) and given.base_values.tolist() == [0.5, 0.5]
    assert_allclose(given.data, [[3, 1], [np.nan, 0]])
    assert given[0].display_data.tolist() == [3, "tea"]
    assert_allclose(WHY.to_shap()[1, :, "c"].values, VALUES[1, :, 2])
