"""Kernels on numbers, strings and graphs, with their algebra and their text form."""

from gramian.compiler.distances import Metric
from gramian.kernels.base import Kernel
from gramian.kernels.contract import check_kernel
from gramian.kernels.custom import Custom
from gramian.kernels.declarations import parameter
from gramian.kernels.fingerprints import MinMax, Tanimoto
from gramian.kernels.inner import Constant, Linear, Polynomial, Sigmoid
from gramian.kernels.mahalanobis import Mahalanobis
from gramian.kernels.notation.text import parse
from gramian.kernels.radial import Radial
from gramian.kernels.stationary import (
    RBF,
    Chi2,
    Hamming,
    InverseMultiquadric,
    Laplacian,
    Matern,
    Periodic,
)
from gramian.kernels.structured.graphs import WeisfeilerLehman
from gramian.kernels.structured.strings import Spectrum, Subsequence, WeightedDegree
from gramian.kernels.structured.words import Tfidf

__all__ = [
    "RBF",
    "Chi2",
    "Constant",
    "Custom",
    "Hamming",
    "InverseMultiquadric",
    "Kernel",
    "Laplacian",
    "Linear",
    "Mahalanobis",
    "Matern",
    "Metric",
    "MinMax",
    "Periodic",
    "Polynomial",
    "Radial",
    "Sigmoid",
    "Spectrum",
    "Subsequence",
    "Tanimoto",
    "Tfidf",
    "WeightedDegree",
    "WeisfeilerLehman",
    "check_kernel",
    "parameter",
    "parse",
]
