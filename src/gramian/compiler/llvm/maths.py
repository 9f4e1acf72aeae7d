"""Formulas on vectors, without branches or calls: a C library's functions do not vectorise."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramian.compiler.formulas import Formula, fold
from gramian.compiler.llvm.code import Operand, Type

# By a number's bits: the whole type of its size, the bits of its fraction, its exponent's bias.
_LAYOUT = {32: ("i32", 23, 127), 64: ("i64", 52, 1023)}
# Powers of 2 below these count as 0, so that products of two are not subnormal, which is slow.
_NEGLIGIBLE = {32: -63, 64: -511}
_DEGREE = {32: 5, 64: 11}
_LOGARITHM_TERMS = {32: 5, 64: 11}


def lower(formulas: Sequence[Formula], leaf: Callable[[Formula], Operand]) -> list[Operand]:
    """Write the code for these formulas, whose leaves are vectors of one type."""
    return fold(formulas, leaf, lambda name, *operands: _OPERATIONS[name](*operands))


def _builtin(name: str, x: Operand) -> Operand:
    return x.code.intrinsic(f"{name}.v{x.type.lanes}f{x.type.bits}", x.type, x)


def _polynomial(coefficients: Sequence[float], x: Operand) -> Operand:
    """Highest power first."""
    value: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        value = x * value + coefficient
    return x.code.literal(value, x.type)


@functools.cache
def _power_series(bits: int) -> tuple[float, ...]:
    """Near-minimax coefficients of 2^x on [-1/2, 1/2], highest first, exactly 1 at 0."""
    series = [math.log(2) ** power / math.factorial(power) for power in range(1, 24)]
    quotient = np.polynomial.Chebyshev.interpolate(
        np.polynomial.Polynomial(series), _DEGREE[bits] - 1, domain=[-0.5, 0.5]
    ).convert(kind=np.polynomial.Polynomial)
    return (*quotient.coef[::-1].tolist(), 1.0)


def _exp2(x: Operand) -> Operand:
    """2^n times a polynomial in x - n, for the nearest n, so that there is no jump at 0."""
    code, bits = x.code, x.type.bits
    if "avx512dq" in code.machine.features:
        name = f"x86.avx512.mask.{{}}.p{'s' if bits == 32 else 'd'}.512"
        every_lane = code.literal(-1, Type(f"i{x.type.lanes}"))
        nearest, as_usual = (code.literal(mode, Type("i32")) for mode in (8, 4))
        rest = code.intrinsic(name.format("reduce"), x.type, x, nearest, x, every_lane, as_usual)
        fraction, n = _polynomial(_power_series(bits), rest), x - rest
        power = code.intrinsic(name.format("scalef"), x.type, fraction, n, x, every_lane, as_usual)
    else:
        # Adding `shifter` rounds to a whole number, and leaves it with the bias in the low bits.
        whole, mantissa, bias = _LAYOUT[bits]
        shifter, capped = 1.5 * 2**mantissa + bias, x.at_most(bias + 1)
        shifted = capped + shifter
        fraction = _polynomial(_power_series(bits), capped - (shifted - shifter))
        power = fraction * (shifted.viewed(whole) << mantissa).viewed(x.type.element)
    return (x < _NEGLIGIBLE[bits]).choose(0, power)


def _log2(x: Operand) -> Operand:
    """n + log2(m) for x = 2^n m with m near 1, by the series of artanh((m - 1) / (m + 1))."""
    element, (whole, mantissa, _) = x.type.element, _LAYOUT[x.type.bits]
    bits = x.viewed(whole)
    exponent = (bits - x.code.literal(0.5**0.5, x.type).viewed(whole)) >> mantissa
    near_one = (bits - (exponent << mantissa)).viewed(element)
    ratio = (near_one - 1) / (near_one + 1)
    series = [2 / math.log(2) / (2 * k + 1) for k in range(_LOGARITHM_TERMS[x.type.bits])]
    value = ratio * _polynomial(series[::-1], ratio * ratio) + exponent.to("i32").to(element)
    special = x.differs(0).choose((x < 0).choose(math.nan, x), -math.inf)
    return ((x > 0) & (x < math.inf)).choose(value, special)


def _truth(compare: Callable[[Operand, Operand], Operand]) -> Callable[[Operand, Operand], Operand]:
    return lambda a, b: compare(a, b).to(a.type.element)


_OPERATIONS: dict[str, Callable[..., Operand]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square": lambda x: x * x,
    "sqrt": functools.partial(_builtin, "sqrt"),
    "absolute": functools.partial(_builtin, "fabs"),
    "exp2": _exp2,
    "log2": _log2,
    "maximum": Operand.at_least,
    "minimum": Operand.at_most,
    "less": _truth(operator.lt),
    "less_equal": _truth(operator.le),
    "not_equal": _truth(Operand.differs),
    "where": lambda condition, a, b: condition.differs(0).choose(a, b),
}
