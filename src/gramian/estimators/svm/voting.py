"""From the scores of one SVM for each pair of classes to votes and probabilities.

Pairs are in the order of `numpy.triu_indices`, and a positive score favours a pair's first class.
Probabilities follow Wu, Lin and Weng, "Probability estimates for multi-class classification by
pairwise coupling" (2004).
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from gramian.runtime import Floats

# Keeps the coupling's linear systems regular.
_SUREST = 1e-7


def votes(scores: Floats, classes: int) -> Floats:
    """Each class's wins, plus its summed margin squeezed into (-1/3, 1/3) to settle ties."""
    first, second = np.triu_indices(classes, 1)
    wins, margins = np.empty((2, len(scores), classes))
    for label in range(classes):
        ahead, behind = scores[:, first == label], scores[:, second == label]
        wins[:, label] = (ahead >= 0).sum(1) + (behind < 0).sum(1)
        margins[:, label] = ahead.sum(1) - behind.sum(1)
    totals: Floats = wins + margins / (3 * (np.abs(margins) + 1))
    return totals


def sigmoid_slope(margins: Floats, weights: Floats) -> float:
    """The a > 0 for which sigmoid(a f) best predicts labels, from held-out margins y f.

    Platt's sigmoid has an offset too. Without one, the likelier class is the predicted one.
    """
    scale = np.sqrt(np.average(margins**2, weights=weights)) or 1.0
    target = (weights.sum() + 1) / (weights.sum() + 2)

    def derivative(slope: float) -> float:
        return float((weights * margins) @ (expit(slope * margins / scale) - target))

    low, high = 1e-3, 1e3
    if derivative(low) >= 0 or derivative(high) <= 0:
        return float((low if derivative(low) >= 0 else high) / scale)
    return float(brentq(derivative, low, high) / scale)


def probabilities(scores: Floats, slopes: Floats, classes: int) -> Floats:
    """Pairwise coupling by the second method of Wu, Lin and Weng, with the voted class on top."""
    first, second = np.triu_indices(classes, 1)
    chances = expit(slopes * scores).clip(_SUREST, 1 - _SUREST)
    system = np.zeros((len(scores), classes + 1, classes + 1))
    system[:, first, second], system[:, second, first] = (1 - chances) ** 2, chances**2
    diagonal = np.arange(classes)
    system[:, diagonal, diagonal] = system[:, :classes].sum(2)
    system[:, first, second] = system[:, second, first] = -chances * (1 - chances)
    system[:, classes, :classes] = system[:, :classes, classes] = 1
    result: Floats = np.linalg.solve(system, np.eye(classes + 1)[classes])[:, :classes].clip(0)
    # Where the vote and the coupling disagree, the two classes are close, and change places.
    rows, voted, top = np.arange(len(scores)), votes(scores, classes).argmax(1), result.argmax(1)
    result[rows, top], result[rows, voted] = result[rows, voted], result[rows, top] * (1 + 1e-12)
    result /= result.sum(1, keepdims=True)
    return result
