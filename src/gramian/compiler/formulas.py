"""Formulas as data, traced from ordinary array code so that they can be differentiated or compiled.

A formula is a nested tuple: ("constant", value), ("input", index), ("weight", index), or the name
of an operation followed by its operands. An input differs from entry to entry; a weight does not.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

Formula = tuple[Any, ...]
LEAVES = ("constant", "input", "weight")
# Operations in a formula, counting a shared part each time that it is used.
_LARGEST = 250
_LN_2 = math.log(2)


class Untraceable(TypeError):
    """The code does something that no formula can say."""


def _binary(name: str, swapped: bool = False) -> Callable[[Traced, Any], Traced]:
    return lambda a, b: _apply(name, b, a) if swapped else _apply(name, a, b)


class Traced:
    """Stands in for an array, and notes what operators and NumPy's functions do to it."""

    def __init__(self, formula: Formula, size: int = 1) -> None:
        self.formula, self.size = formula, size

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__ = __rmul__ = __and__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __or__ = _binary("maximum")

    def __eq__(self, other: object) -> Any:
        return 1 - (self != other)

    def __neg__(self) -> Traced:
        return self * -1

    def __abs__(self) -> Traced:
        return _apply("absolute", self)

    def __pow__(self, exponent: Any) -> Traced:
        if isinstance(exponent, Traced) or 2 * exponent % 1:
            return _apply("exp2", _apply("log2", self) * exponent)
        if exponent < 0:
            return _apply("divide", 1, self**-exponent)
        if exponent % 1:
            root = _apply("sqrt", self)
            return _apply("multiply", root, self ** (exponent - 0.5)) if exponent > 1 else root
        if exponent < 2:
            return self if exponent else _traced(1)
        even: Traced = _apply("square", self) ** (exponent // 2)
        return even * self if exponent % 2 else even

    def __rpow__(self, base: float) -> Traced:
        return _apply("exp2", self * math.log2(base))

    def clip(self, min: Any = None, max: Any = None) -> Traced:
        raised = self if min is None else _apply("maximum", self, min)
        return raised if max is None else _apply("minimum", raised, max)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](_traced(operands[0]), *operands[1:])

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.__array_ufunc__(function, "__call__", *operands, **options)

    def __bool__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("A formula cannot look at its values.")

    __array__ = __bool__


def _traced(value: Any) -> Traced:
    if isinstance(value, Traced):
        return value
    if isinstance(value, numbers.Real):
        return Traced(("constant", float(value)))
    raise Untraceable(f"{type(value).__name__} is not a number.")


def _apply(name: str, *values: Any) -> Traced:
    """One operation. Powers of 2 are merged, and so are constant factors, on the right."""
    operands = [_traced(value) for value in values]
    parts = [operand.formula for operand in operands]
    fixed = [part[1] if part[0] == "constant" else None for part in parts]
    if name in ("multiply", "maximum", "minimum") and fixed[0] is not None:
        if fixed[1] is None:
            return _apply(name, *values[::-1])
        return _traced(getattr(np, name)(*fixed))
    if name == "divide" and fixed[1]:
        return _apply("multiply", operands[0], 1 / fixed[1])
    if name == "multiply" and parts[0][0] == parts[1][0] == "exp2":
        name, parts = "exp2", [("add", parts[0][1], parts[1][1])]
    if name == "multiply" and fixed[1] is not None and parts[0][0] == name:
        _, inner, factor = parts[0]
        if factor[0] == "constant":
            parts = [inner, ("constant", factor[1] * fixed[1])]
    return Traced((name, *parts), 1 + sum(operand.size for operand in operands))


_PRIMITIVES = "add subtract multiply divide less less_equal not_equal maximum minimum where"
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name): functools.partial(_apply, name)
        for name in f"{_PRIMITIVES} absolute square sqrt exp2 log2".split()
    },
    np.negative: operator.neg,
    np.power: operator.pow,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.clip: Traced.clip,
    np.reciprocal: lambda x: 1 / x,
    np.exp: lambda x: np.exp2(x / _LN_2),
    np.log: lambda x: np.log2(x) * _LN_2,
    np.log1p: lambda x: np.log(1 + x),
    np.tanh: lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.ones_like: lambda x: _traced(1),
    np.zeros_like: lambda x: _traced(0),
}


def trace(function: Callable[..., Any], inputs: int = 1) -> Formula:
    """What the function does to so many arrays."""
    return finished(function(*(Traced(("input", index)) for index in range(inputs))))


def finished(value: Any) -> Formula:
    """The formula of a traced value, unless it is too long to differentiate and compile quickly."""
    traced = _traced(value)
    if traced.size > _LARGEST:
        raise Untraceable("The formula is too long.")
    return traced.formula


def fold(
    formulas: Sequence[Formula], leaf: Callable[[Formula], Any], operate: Callable[..., Any]
) -> list[Any]:
    """operate(name, *operands) from the leaves up. A part that recurs is worked out once."""
    known: dict[Formula, Any] = {}
    return [_visit(formula, leaf, operate, known) for formula in formulas]


def _visit(formula: Formula, leaf: Any, operate: Any, known: dict[Formula, Any]) -> Any:
    # A closure would refer to itself, and keep its tiles until the next collection.
    if formula[0] in LEAVES:
        return leaf(formula)
    if formula not in known:
        known[formula] = operate(
            formula[0], *(_visit(f, leaf, operate, known) for f in formula[1:])
        )
    return known[formula]


def applied(formula: Formula, *inputs: Any) -> Traced:
    """The formula with other formulas, or numbers, in the place of its inputs."""

    def leaf(part: Formula) -> Traced:
        return _traced(inputs[part[1]]) if part[0] == "input" else Traced(part)

    return _traced(fold([formula], leaf, _apply)[0])


# For each operation, its partial derivatives from its result and its operands. None stands for 0.
_PARTIALS: Mapping[str, Callable[..., Sequence[Any]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "square": lambda y, a: (2 * a,),
    "sqrt": lambda y, a: (0.5 / y,),
    "exp2": lambda y, a: (_LN_2 * y,),
    "log2": lambda y, a: (1 / _LN_2 / a,),
    "absolute": lambda y, a: (np.where(a < 0, -1, 1),),
}
# The operations that choose between their last two operands, and when they take the first.
_CHOICES: Mapping[str, Callable[..., Any]] = {
    "where": lambda condition, a, b: condition,
    "maximum": operator.gt,
    "minimum": operator.lt,
}


@functools.lru_cache(256)
def derivative(formula: Formula, by: Formula) -> Formula:
    """The derivative by one input or weight. It is 0 where that input is: see `Metric`."""

    def operate(name: str, *pairs: tuple[Traced, Any]) -> tuple[Traced, Any]:
        operands, slopes = zip(*pairs, strict=True)
        value = Traced((name, *(operand.formula for operand in operands)))
        if all(slope is None for slope in slopes) or name not in (*_PARTIALS, *_CHOICES):
            return value, None
        if name in _CHOICES:
            either = [0 if slope is None else slope for slope in slopes[-2:]]
            return value, _apply("where", _CHOICES[name](*operands), *either)
        chained = zip(_PARTIALS[name](value, *operands), slopes, strict=True)
        terms = [partial * slope for partial, slope in chained if slope is not None]
        return value, functools.reduce(operator.add, terms)

    ((_, slope),) = fold([formula], lambda leaf: (Traced(leaf), 1 if leaf == by else None), operate)
    slope = _traced(0 if slope is None else slope)
    # Where a profile has fallen to 0, the chain rule can multiply that by an infinity.
    defined = abs(slope) < math.inf
    defined = defined & (Traced(by) > 0) if by[0] == "input" else defined
    return _apply("where", defined, slope, 0).formula


def evaluate(formula: Formula, xp: Any, *inputs: Any) -> Any:
    """The formula on arrays of the module `xp`, NumPy or PyTorch. It may return an input itself."""

    def full(value: Any, like: Any) -> Any:
        return xp.full_like(like, value) if isinstance(value, float) else value

    def operate(name: str, *operands: Any) -> Any:
        like = next((value for value in operands if not isinstance(value, float)), None)
        if like is None:
            return float(getattr(np, name)(*operands))
        if name in ("add", "subtract", "multiply", "divide"):
            return _OPERATORS[name](*operands)
        if name == "exp2":  # Fewer processors have a vectorised exp2 than an exp.
            return xp.exp(like * _LN_2)
        first, *others = (full(value, like) for value in operands)
        result = getattr(xp, name)(first != 0 if name == "where" else first, *others)
        return xp.asarray(result, dtype=like.dtype)

    with np.errstate(all="ignore"):
        leaves = fold([formula], lambda at: inputs[at[1]] if at[0] == "input" else at[1], operate)
    return full(leaves[0], inputs[0])


_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
UNCHANGED = trace(lambda x: x)
