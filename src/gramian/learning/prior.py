"""What is believed about a kernel's parameters before the data speak."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian.runtime import Floats

# So wide that it only settles what the data leave open.
_VAGUE = 10.0
# Student's degrees of freedom. The heavy tail lets clear evidence switch a column off.
_FREEDOM = 4.0


@dataclass(frozen=True, eq=False)
class Prior:
    """The parameters' moves are `mixing @ factors`, for independent factors of these widths.

    Parameters that share a factor move together unless the data pull them apart.
    """

    mixing: Any
    widths: Floats

    @classmethod
    def vague(cls, size: int) -> Prior:
        return cls(sp.eye_array(size, format="csr"), np.full(size, _VAGUE))

    def cost(self, factors: Floats) -> tuple[float, Floats]:
        """Minus the log density, and its gradient."""
        reach = _FREEDOM * self.widths**2
        value = (_FREEDOM + 1) / 2 * np.log1p(factors**2 / reach).sum()
        return float(value), (_FREEDOM + 1) * factors / (reach + factors**2)
