"""Losses, as functions of a row's target and its score. `solvers/newton.py` minimises any."""

from __future__ import annotations

from gramian.solvers.losses.base import Loss, RobustLoss
from gramian.solvers.losses.classes import Logistic, Softmax
from gramian.solvers.losses.regression import Huber, Squared
from gramian.solvers.losses.tweedie import Tweedie

__all__ = ["LOSSES", "Huber", "Logistic", "Loss", "RobustLoss", "Softmax", "Squared", "Tweedie"]

# The names that `KernelRidge(loss=...)` takes, and that model files store.
LOSSES: dict[str, Loss] = {
    "squared": Squared(),
    "huber": Huber(),
    "poisson": Tweedie(1),
    "tweedie": Tweedie(1.5),
    "gamma": Tweedie(2),
}
