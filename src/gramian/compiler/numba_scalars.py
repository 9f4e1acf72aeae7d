"""What `gramian.compiler.scalars` means in a compiled loop. Importing this module imports Numba."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import lower_builtin, overload, type_callable

from gramian.compiler.loops import widest_vectors
from gramian.compiler.scalars import at_least, like

__all__ = ["numba"]


def _like(x: Any, value: Any) -> Any:
    cast = np.float32 if x == types.float32 else np.float64
    return lambda x, value: cast(value)


def _at_least(x: Any, floor: Any) -> Any:
    return lambda x, floor: x if x > like(x, floor) else like(x, floor)


def _widest_vectors(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # llvmlite's own `add` knows no attributes with values.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')
    return context.get_dummy_value()


overload(like, strict=False)(_like)
overload(at_least, strict=False)(_at_least)
type_callable(widest_vectors)(lambda context: lambda: types.none)
lower_builtin(widest_vectors)(_widest_vectors)
