"""Functions in a reproducing kernel Hilbert space."""

from gramian.rkhs.function import Function

__all__ = ["Function"]
