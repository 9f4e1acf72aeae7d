"""Functions of vectors, without branches or calls: a C library's functions do not vectorise."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramian.compiler.llvm.code import Operand, Type

# By a number's bits: the whole type of its size, the bits of its fraction, its exponent's bias.
_LAYOUT = {32: ("i32", 23, 127), 64: ("i64", 52, 1023)}
# Powers of 2 below these count as 0, so that products of two are not subnormal, which is slow.
_NEGLIGIBLE = {32: -63, 64: -511}
_DEGREE = {32: 5, 64: 11}
_LOGARITHM_TERMS = {32: 5, 64: 11}
_WAVE_DEGREE = {32: 4, 64: 8}
_LONGEST_CHAIN = 9


def builtin(name: str) -> Callable[[Operand], Operand]:
    return lambda x: x.code.intrinsic(f"{name}.v{x.type.lanes}f{x.type.bits}", x.type, x)


def truth(compare: Callable[[Operand, Operand], Operand]) -> Callable[[Operand, Operand], Operand]:
    return lambda a, b: compare(a, b).to(a.type.element)


def _polynomial(coefficients: Sequence[float], x: Operand) -> Operand:
    """Highest power first."""
    if len(coefficients) > _LONGEST_CHAIN:
        # Each step waits for the last, so the odd and the even powers go side by side.
        square, rising = x * x, coefficients[::-1]
        return _polynomial(rising[1::2][::-1], square) * x + _polynomial(rising[::2][::-1], square)
    value: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        value = x * value + coefficient
    return x.code.literal(value, x.type)


def _economised(series: list[float], degree: int, *domain: float) -> tuple[float, ...]:
    """Near-minimax coefficients for a power series, highest first. Its value at 0 is kept."""
    quotient = np.polynomial.Chebyshev.interpolate(
        np.polynomial.Polynomial(series[1:]), degree - 1, domain=domain
    ).convert(kind=np.polynomial.Polynomial)
    return (*quotient.coef[::-1].tolist(), series[0])


@functools.cache
def _power_series(bits: int) -> tuple[float, ...]:
    """Of 2^x on [-1/2, 1/2]."""
    series = [math.log(2) ** power / math.factorial(power) for power in range(24)]
    return _economised(series, _DEGREE[bits], -0.5, 0.5)


@functools.cache
def _wave_series(bits: int, odd: bool) -> tuple[float, ...]:
    """Of sin(pi x) / x or cos(pi x) on [-1/2, 1/2], in powers of x^2."""
    series = [(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(odd, 32, 2)]
    return _economised(series, _WAVE_DEGREE[bits], 0, 0.25)


def exp2(x: Operand) -> Operand:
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


def log2(x: Operand) -> Operand:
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


def tanh(x: Operand) -> Operand:
    """From an exponential, or near 0, where that would cancel digits, from the series."""
    series = x * _polynomial([62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1], x * x)
    quotient = 1 - x.code.literal(2, x.type) / (exp2(x * (2 / math.log(2))) + 1)
    return Operand.choose(x * x < (0.1 if x.type.bits == 32 else 1e-3), series, quotient)


def _wave(odd: bool, x: Operand) -> Operand:
    """(-1)^n times a polynomial in x / pi - n, for the nearest n.

    The error is that of rounding x once more. So is the phase lost where x has no fraction left.
    """
    (whole, mantissa, _), bits = _LAYOUT[x.type.bits], x.type.bits
    turns, shifter = x * (1 / math.pi), 1.5 * 2**mantissa
    shifted = turns + shifter
    rest = (turns - (shifted - shifter)).at_least(-0.5).at_most(0.5)
    value = _polynomial(_wave_series(bits, odd), rest * rest)
    value = value * rest if odd else value
    # Adding to the highest bit flips the sign.
    return Operand.viewed(value.viewed(whole) + (shifted.viewed(whole) << bits - 1), x.type.element)


sin, cos = functools.partial(_wave, True), functools.partial(_wave, False)
