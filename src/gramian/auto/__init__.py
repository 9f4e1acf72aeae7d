"""From a raw table to a certified model: read the columns, learn a kernel, solve, certify."""

from gramian.auto.classifier import AutoClassifier
from gramian.auto.regressor import AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
