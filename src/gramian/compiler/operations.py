"""The operations of formulas, each with its derivative and its form in every back end.

To add one, add its row under NumPy's name for it. A truth value is the number 0 or 1.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian.compiler.llvm import maths
from gramian.compiler.llvm.code import Operand

LN_2 = math.log(2)


class Operation(NamedTuple):
    """An entrywise function of arrays.

    Attributes:
        vectors: Writes its compiled code.
        onnx: The name of its ONNX operator, or the same function in terms of others.
        partials: Its partial derivatives, from its result and its operands. Without these or
            `chooses`, it is a step function.
        chooses: If its result is one of its last two operands, when that is the first.
        arrays: Its form on arrays of a module, if the module's function of its name will not do.
    """

    vectors: Callable[..., Operand]
    onnx: str | Callable[..., Any]
    partials: Callable[..., Sequence[Any]] | None = None
    chooses: Callable[..., Any] | None = None
    arrays: Callable[..., Any] | None = None


OPERATIONS = {
    "add": Operation(operator.add, "Add", lambda y, a, b: (1, 1)),
    "subtract": Operation(operator.sub, "Sub", lambda y, a, b: (1, -1)),
    "multiply": Operation(operator.mul, "Mul", lambda y, a, b: (b, a)),
    "divide": Operation(operator.truediv, "Div", lambda y, a, b: (1 / b, -y / b)),
    "square": Operation(lambda a: a * a, lambda a: a * a, lambda y, a: (2 * a,)),
    "sqrt": Operation(maths.builtin("sqrt"), "Sqrt", lambda y, a: (0.5 / y,)),
    "absolute": Operation(maths.builtin("fabs"), "Abs", lambda y, a: (np.where(a < 0, -1, 1),)),
    "exp2": Operation(
        maths.exp2,
        lambda a: np.exp(a * LN_2),
        lambda y, a: (LN_2 * y,),
        # Fewer processors have a vectorised exp2 than an exp.
        arrays=lambda xp, a: xp.exp(a * LN_2),
    ),
    "log2": Operation(maths.log2, lambda a: np.log(a) / LN_2, lambda y, a: (1 / LN_2 / a,)),
    "tanh": Operation(maths.tanh, "Tanh", lambda y, a: (1 - y * y,)),
    "sin": Operation(maths.sin, "Sin", lambda y, a: (np.cos(a),)),
    "cos": Operation(maths.cos, lambda a: np.sin(a + np.pi / 2), lambda y, a: (-np.sin(a),)),
    "maximum": Operation(Operand.at_least, "Max", chooses=operator.gt),
    "minimum": Operation(Operand.at_most, "Min", chooses=operator.lt),
    "less": Operation(maths.truth(operator.lt), "Less"),
    "less_equal": Operation(maths.truth(operator.le), lambda a, b: ~np.greater(a, b)),
    "not_equal": Operation(maths.truth(Operand.differs), lambda a, b: ~np.equal(a, b)),
    "where": Operation(
        lambda condition, a, b: condition.differs(0).choose(a, b),
        "Where",
        chooses=lambda condition, a, b: condition,
        arrays=lambda xp, condition, a, b: xp.where(condition != 0, a, b),
    ),
}
