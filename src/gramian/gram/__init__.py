"""Gram matrices that are never built whole. Solvers see data only through them."""

from gramian.gram.base import Gram
from gramian.gram.dense import DenseGram
from gramian.gram.factored import LowRankGram, ProjectedGram
from gramian.gram.lazy import KernelGram

__all__ = ["DenseGram", "Gram", "KernelGram", "LowRankGram", "ProjectedGram"]
