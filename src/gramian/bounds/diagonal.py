"""What a kernel's formula says about its values on all possible rows, without any data."""

from __future__ import annotations

import math

import numpy as np

from gramian.kernels import Constant, InverseMultiquadric, Kernel, Radial, Tanimoto
from gramian.kernels.algebra import Combination, Exponential
from gramian.kernels.distance import DistanceKernel
from gramian.kernels.wrappers import Normalized, On, Warped


def largest_diagonal(kernel: Kernel) -> float:
    """An upper limit on k(x, x) for a positive semi-definite kernel; infinite if none is known."""
    if isinstance(kernel, InverseMultiquadric):
        return 1 / kernel.c
    if isinstance(kernel, Radial):
        return float(kernel.profile(np.zeros(1), np)[0])
    if isinstance(kernel, DistanceKernel | Normalized | Tanimoto):
        return 1.0
    if isinstance(kernel, Constant):
        return kernel.value
    limits = [largest_diagonal(part) for part in kernel._parts]
    if isinstance(kernel, On | Warped):
        return limits[0]
    if isinstance(kernel, Combination) and math.inf not in limits:
        # Every combination increases with each non-negative part.
        return float(kernel._combine(np.array([limit]) for limit in limits)[0])
    return math.inf


def never_negative(kernel: Kernel) -> bool:
    if isinstance(kernel, DistanceKernel | Constant | Exponential):
        return not isinstance(kernel, Radial)  # A user's profile may dip below 0.
    keeps_sign = isinstance(kernel, Combination | Normalized | On | Warped)
    return keeps_sign and all(map(never_negative, kernel._parts))
