"""Formulas as data, traced from ordinary array code so that they can be differentiated or compiled.

A formula is a nested tuple: ("constant", value), ("input", index), ("weight", index), or the name
of an operation followed by its operands. An input differs from entry to entry; a weight does not.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from gramian.compiler.operations import LN_2, OPERATIONS

Formula = tuple[Any, ...]
LEAVES = ("constant", "input", "weight")
# Operations in a formula, counting a shared part each time that it is used.
LARGEST = 250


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


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): functools.partial(_apply, name) for name in OPERATIONS},
    np.negative: operator.neg,
    np.power: operator.pow,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.clip: Traced.clip,
    np.reciprocal: lambda x: 1 / x,
    np.exp: lambda x: np.exp2(x / LN_2),
    np.log: lambda x: np.log2(x) * LN_2,
    np.log1p: lambda x: np.log(1 + x),
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.sinc: lambda x: np.where(x != 0, np.sin(np.pi * x) / (np.pi * x), 1),
    np.ones_like: lambda x: _traced(1),
    np.zeros_like: lambda x: _traced(0),
}


def trace(function: Callable[..., Any], inputs: int = 1) -> Formula:
    """What the function does to so many arrays."""
    traced = _traced(function(*(Traced(("input", index)) for index in range(inputs))))
    if traced.size > LARGEST:
        raise Untraceable("The formula is too long to differentiate and compile quickly.")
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


def applied(formula: Formula, *inputs: Any, weights: Sequence[Any] = ()) -> Traced:
    """The formula with other formulas, or numbers, in the place of its inputs and its weights."""

    def leaf(part: Formula) -> Traced:
        given = inputs if part[0] == "input" else weights if part[0] == "weight" else ()
        return _traced(given[part[1]]) if given else Traced(part)

    return _traced(fold([formula], leaf, _apply)[0])


@functools.lru_cache(256)
def derivative(formula: Formula, by: Formula) -> Formula:
    """The derivative by one input or weight, and 0 where that is not finite.

    A root has an infinite slope at a distance of 0, which no lengthscale can move. And where a
    profile has fallen to 0, the chain rule can multiply that by an infinity.
    """

    def operate(name: str, *pairs: tuple[Traced, Any]) -> tuple[Traced, Any]:
        (operands, slopes), operation = zip(*pairs, strict=True), OPERATIONS[name]
        value = Traced((name, *(operand.formula for operand in operands)))
        if all(slope is None for slope in slopes):
            return value, None
        if operation.chooses:
            either = [0 if slope is None else slope for slope in slopes[-2:]]
            return value, _apply("where", operation.chooses(*operands), *either)
        if not operation.partials:
            return value, None
        chained = zip(operation.partials(value, *operands), slopes, strict=True)
        terms = [partial * slope for partial, slope in chained if slope is not None]
        return value, functools.reduce(operator.add, terms)

    ((_, slope),) = fold([formula], lambda leaf: (Traced(leaf), 1 if leaf == by else None), operate)
    slope = _traced(0 if slope is None else slope)
    return _apply("where", abs(slope) < math.inf, slope, 0).formula


@functools.lru_cache(256)
def _program(formula: Formula, xp: Any) -> Callable[[Any, Any], Any]:
    """A function of the inputs and the weights. It is called often, on few numbers."""
    steps: list[tuple[Any, ...]] = []

    def noted(*step: Any) -> int:
        steps.append(step)
        return len(steps) - 1

    fold([formula], lambda leaf: noted(*leaf), noted)
    reads = Counter(place for name, *places in steps if name not in LEAVES for place in places)
    spent = {at for at, count in reads.items() if count == 1 and steps[at][0] not in LEAVES}
    calls = [
        (None, step) if step[0] in LEAVES else (_on_arrays(step[0], xp, step[1] in spent), step[1:])
        for step in steps
    ]

    def run(inputs: Any, weights: Any) -> Any:
        values, given = list[Any](), {"input": inputs, "weight": weights}
        for function, step in calls:
            if function:
                values.append(function(*[values[place] for place in step]))
            else:
                values.append(step[1] if step[0] == "constant" else given[step[0]][step[1]])
        return values[-1]

    return run


def _on_arrays(name: str, xp: Any, spent: bool) -> Callable[..., Any]:
    """`spent` says that no other step reads the first operand."""
    own = OPERATIONS[name].arrays
    function = functools.partial(own, xp) if own else getattr(xp, name)

    def operate(*operands: Any) -> Any:
        for like in operands:
            if not isinstance(like, float):
                break
        else:
            return float(getattr(np, name)(*operands))
        if xp is not np:
            tensors = [like.new_full((), x) if isinstance(x, float) else x for x in operands]
            return function(*tensors).to(like.dtype)
        if spent and not own and len(operands) == 1 and isinstance(like, np.ndarray):
            return function(like, out=like)
        result = function(*operands)
        return result if result.dtype is like.dtype else result.astype(like.dtype)

    return operate


@np.errstate(all="ignore")
def evaluate(formula: Formula, xp: Any, *inputs: Any, weights: Sequence[float] = ()) -> Any:
    """The formula on arrays of the module `xp`, NumPy or PyTorch. It may return an input itself.

    NumPy's functions also work on the tensors of an ONNX graph, to which they add nodes.
    """
    result = _program(formula, xp)(inputs, weights)
    return xp.full_like(inputs[0], result) if inputs and isinstance(result, float) else result


UNCHANGED = trace(lambda x: x)
