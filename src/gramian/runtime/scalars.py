"""The operations that kernel formulas are written in.

Each works on a NumPy array or a PyTorch tensor when called from Python, and on one number when
called from a compiled loop. So a formula is written once, and serves every device and precision.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload


def exp(x: Any) -> Any:
    """e to the power x."""
    return x.exp() if hasattr(x, "exp") else np.exp(x)


def sqrt(x: Any) -> Any:
    """The square root."""
    return x**0.5


def tanh(x: Any) -> Any:
    """The hyperbolic tangent, of whole arrays only."""
    return x.tanh() if hasattr(x, "tanh") else np.tanh(x)


def at_least(x: Any, floor: Any) -> Any:
    """The larger of x and a number."""
    return x.clip(floor, None)


def like(x: Any, value: float) -> Any:
    """A constant in the precision of x. A bare literal would widen a float32 loop to float64."""
    return value


def _reinterpret(source: Any, target: Any) -> Any:
    def typer(typing_context: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), build

    return intrinsic(typer)


bits_of_single = _reinterpret(types.float32, types.int32)
_single_of_bits = _reinterpret(types.int32, types.float32)
_double_of_bits = _reinterpret(types.int64, types.float64)
_bits_of_double = _reinterpret(types.float64, types.int64)


def _polynomial(degree: int, dtype: Any) -> tuple[Any, ...]:
    """Near-minimax coefficients of exp on [-ln(2)/2, ln(2)/2], highest first, exactly 1 at 0."""
    reach = math.log(2) / 2
    quotient = np.polynomial.Chebyshev.interpolate(
        np.polynomial.Polynomial([1 / math.factorial(power + 1) for power in range(20)]),
        degree - 1,
        domain=[-reach, reach],
    ).convert(kind=np.polynomial.Polynomial)
    return tuple(dtype(value) for value in (*quotient.coef[::-1], 1))


@overload(like, strict=False)
def _like(x: Any, value: Any) -> Any:
    cast = np.float32 if x == types.float32 else np.float64
    return lambda x, value: cast(value)


@overload(at_least, strict=False)
def _at_least(x: Any, floor: Any) -> Any:
    return lambda x, floor: x if x > like(x, floor) else like(x, floor)


@overload(sqrt, strict=False)
def _sqrt(x: Any) -> Any:
    return lambda x: math.sqrt(x)


@overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _exp(x: Any) -> Any:
    """exp(x) = 2^n p(x - n ln 2) without branches or calls, because libm's does not vectorise.

    Adding `shifter` rounds to an integer and leaves n plus the exponent bias in the low bits.
    Arguments below `floor` are raised to it: the result is then negligible, yet it and its
    products stay clear of the subnormal numbers, which are slow. Valid while exp(x) is finite.
    """
    single = x == types.float32
    real, whole = (np.float32, np.int32) if single else (np.float64, np.int64)
    mantissa, bias, floor = (23, 127, real(-46)) if single else (52, 1023, real(-345))
    to_bits = bits_of_single if single else _bits_of_double
    from_bits = _single_of_bits if single else _double_of_bits
    shifter = real(1.5 * 2**mantissa + bias)
    log2_e, ln_2 = real(math.log2(math.e)), real(math.log(2))
    coefficients = _polynomial(5 if single else 11, real)

    def vectorised(x: Any) -> Any:
        x = x if x > floor else floor
        shifted = x * log2_e + shifter
        rest = x - (shifted - shifter) * ln_2
        value = coefficients[0]
        for index in range(1, len(coefficients)):
            value = value * rest + coefficients[index]
        return value * from_bits(whole(to_bits(shifted) << mantissa))

    return vectorised
