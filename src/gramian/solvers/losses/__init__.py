"""Losses, as functions of a row's target and its score. `solvers/newton.py` minimises any."""

from __future__ import annotations

from gramian.solvers.losses.base import Loss, RobustLoss
from gramian.solvers.losses.classes import Logistic, Softmax
from gramian.solvers.losses.regression import Huber, Squared

__all__ = ["LOSSES", "Huber", "Logistic", "Loss", "RobustLoss", "Softmax", "Squared"]

# The names that `KernelRidge(loss=...)` takes, and that model files store.
LOSSES: dict[str, Loss] = {"squared": Squared(), "huber": Huber()}
