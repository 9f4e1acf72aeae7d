"""What `gramian.runtime.scalars` means in a compiled loop. Importing this module imports Numba."""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, overload, type_callable

from gramian.runtime.loops import widest_vectors
from gramian.runtime.native.maths import power_series
from gramian.runtime.scalars import at_least, bits_of_single, exp, like

__all__ = ["numba"]


def _like(x: Any, value: Any) -> Any:
    cast = np.float32 if x == types.float32 else np.float64
    return lambda x, value: cast(value)


def _at_least(x: Any, floor: Any) -> Any:
    return lambda x, floor: x if x > like(x, floor) else like(x, floor)


@intrinsic
def _power_of_2(typing_context: Any, shifted: Any) -> Any:
    """2^n, from a number whose low bits hold n and the exponent's bias."""
    whole, mantissa = (types.int32, 23) if shifted == types.float32 else (types.int64, 52)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], context.get_value_type(whole))
        return builder.bitcast(builder.shl(bits, bits.type(mantissa)), args[0].type)

    return shifted(shifted), build


def _exp(x: Any) -> Any:
    """As in `native.maths`, since libm's does not vectorise. Valid while exp(x) is finite."""
    single = x == types.float32
    real = np.float32 if single else np.float64
    floor, shifter = map(real, (-63, 1.5 * 2**23 + 127) if single else (-511, 1.5 * 2**52 + 1023))
    log2_e, series = real(math.log2(math.e)), tuple(map(real, power_series(x.bitwidth, -0.5)))

    def vectorised(x: Any) -> Any:
        power = x * log2_e
        power = power if power > floor else floor
        shifted = power + shifter
        value, rest = series[0], power - (shifted - shifter)
        for index in range(1, len(series)):
            value = value * rest + series[index]
        return value * _power_of_2(shifted)

    return vectorised


def _bits_of_single(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(types.int32))


def _widest_vectors(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # llvmlite's own `add` knows no attributes with values.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')
    return context.get_dummy_value()


overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})(_exp)
overload(like, strict=False)(_like)
overload(at_least, strict=False)(_at_least)
type_callable(bits_of_single)(lambda context: lambda x: types.int32(types.float32))
lower_builtin(bits_of_single, types.float32)(_bits_of_single)
type_callable(widest_vectors)(lambda context: lambda: types.none)
lower_builtin(widest_vectors)(_widest_vectors)
