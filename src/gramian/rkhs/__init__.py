"""Functions in a reproducing kernel Hilbert space, and what a distribution looks like there."""

from gramian.rkhs.distributions import Mercer, mean_embedding, mercer
from gramian.rkhs.function import Function

__all__ = ["Function", "Mercer", "mean_embedding", "mercer"]
