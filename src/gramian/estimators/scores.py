"""What a classifier answers, if its function has a score for each class, or one for two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from gramian.distributed.predictions import ScoredClassifier, lazily
from gramian.fitting.labels import best_class
from gramian.runtime import Floats


class ScoreClassifier(ScoredClassifier):
    classes_: NDArray[Any]
    _values: Callable[..., Floats]

    @lazily
    def decision_function(self, X: Any) -> Floats:
        """A score for each class. For two classes it is one score, positive for the second."""
        return self._values(X)

    @lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score."""
        return best_class(self._values(X), self.classes_)


class SoftmaxClassifier(ScoreClassifier):
    """Its scores are log probabilities up to a constant, or the log odds of the second class."""

    @lazily
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of each class's probability."""
        scores = self._values(X)
        scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
        return np.asarray(log_softmax(scores, axis=1))

    @lazily
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class."""
        return np.exp(self.predict_log_proba(X))
