"""From a raw table to a certified model: read the columns, learn a kernel, solve, certify."""

from gramian.auto.models import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
