"""Arrays that one step of a search hands on to the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.runtime import Floats


class Buffers:
    """Named arrays for one thread at a time.

    The allocator hands arrays of a minibatch's size back to the system, and faulting their pages in
    again takes a third as long as the step itself.
    """

    def __init__(self) -> None:
        self._arrays: dict[str, Floats] = {}

    def __call__(self, name: str, shape: tuple[int, ...], dtype: Any) -> Floats:
        """The array as it was last left, or zeros if there was none of this shape and type."""
        array = self._arrays.get(name)
        if array is None or array.shape != shape or array.dtype != dtype:
            array = self._arrays[name] = np.zeros(shape, dtype)
        return array
