"""Why a model predicts what it does: Shapley values for a row, and effect curves for a column."""

from gramian.explanation.effects import EffectCurve, effect_curve
from gramian.explanation.result import Explanation
from gramian.explanation.shapley import explain

__all__ = ["EffectCurve", "Explanation", "effect_curve", "explain"]
