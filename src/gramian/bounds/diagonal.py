"""The former names of two properties of a kernel."""

from __future__ import annotations

import numpy as np

from gramian.kernels import Kernel, Radial


def largest_diagonal(kernel: Kernel) -> float:
    if isinstance(kernel, Radial):
        return float(kernel.profile(np.zeros(1), np)[0])
    return kernel.largest_value


def never_negative(kernel: Kernel) -> bool:
    return kernel.never_negative
