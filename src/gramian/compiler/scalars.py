"""Operations that work alike on NumPy arrays, PyTorch tensors and numbers in a compiled loop."""

from __future__ import annotations

from typing import Any

import numpy as np


def exp(x: Any) -> Any:
    """e to the power x, of whole arrays only."""
    return x.exp() if hasattr(x, "exp") else np.exp(x)


def tanh(x: Any) -> Any:
    """The hyperbolic tangent, of whole arrays only."""
    return x.tanh() if hasattr(x, "tanh") else np.tanh(x)


def at_least(x: Any, floor: Any) -> Any:
    """The larger of two numbers, in the precision of the first."""
    return x if x > floor else like(x, floor)


def like(x: Any, value: float) -> Any:
    """A constant in the precision of x. A bare literal would widen a float32 loop to float64."""
    return np.float32(value) if isinstance(x, np.float32) else np.float64(value)
