"""ONNX graphs, written as NumPy expressions.

Only operators that ONNX Runtime has for float64, and that are spelled alike from opset 12 on, are
used. So a graph keeps the digits that cancelling coefficients need, and fits into any pipeline.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from gramian.compiler.operations import OPERATIONS

# The name of each function's operator, or the function in terms of others. Beyond the operations
# of formulas, these are what features, warps and the estimators' last steps use.
_FORMS: dict[Any, str | Callable[..., Any]] = {
    **{getattr(np, name): operation.onnx for name, operation in OPERATIONS.items()},
    np.power: "Pow",
    np.negative: "Neg",
    np.exp: "Exp",
    np.log: "Log",
    np.sign: "Sign",
    np.matmul: "MatMul",
    np.greater: "Greater",
    np.equal: "Equal",
    np.invert: "Not",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.fmod: "Mod",
    np.log1p: lambda x: np.log(1 + x),
    np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(1 + np.minimum(abs(x), 1e150) ** 2)),
    np.isnan: lambda x: x != x,
    np.greater_equal: lambda x, y: ~(x < y),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.full_like: lambda x, value: np.full_like(x.example, value),
    np.hstack: lambda matrices: side_by_side(matrices),
    np.interp: lambda x, knots, values: (
        np.clip((x - knots[:-1]) / np.diff(knots), 0, 1) @ np.diff(values)[:, None] + values[0]
    ),
}


def can_apply(function: object) -> bool:
    return isinstance(function, np.ufunc) and function in _FORMS


@dataclass
class Graph:
    """Nodes in the order in which they run. `names` gives one that is not yet taken."""

    names: Iterator[str] = field(
        default_factory=lambda: map("gramian/{}".format, itertools.count())
    )
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)

    def node(self, operator: str, *inputs: Any, example: Any, **attributes: Any) -> Value:
        """An operator's one output. Inputs that are not values become constants."""
        names = [self.tensor(own).name for own in inputs]
        name = next(self.names)
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Value(self, name, np.asarray(example))

    def tensor(self, values: Any) -> Value:
        return values if isinstance(values, Value) else self.constant(values)

    def constant(self, values: Any) -> Value:
        array = np.asarray(values)
        array = array.astype(object) if array.dtype.kind in "UT" else array
        self.constants.append(numpy_helper.from_array(array, name := next(self.names)))
        return Value(self, name, array)

    def row_by_row(self, matrix: Value, compute: Callable[[Value], Value]) -> Value:
        """`compute` of each row as a matrix of one row, so memory does not grow with the rows."""
        body = Graph(self.names)
        row = Value(body, next(self.names), matrix.example[0])
        result = compute(row.reshape(1, -1)).reshape(-1)
        ends = ([value.declared(len(value.example))] for value in (row, result))
        inner = helper.make_graph(body.nodes, next(self.names), *ends, body.constants)
        # Scan fails on no rows, so it is then given one, whose result is dropped.
        rows = self.node("Shape", matrix, example=_int64([1, 1])).take([0], 0)
        filled = self.node("Concat", matrix, matrix.example, example=matrix.example, axis=0)
        filled = filled.head(np.maximum(cast(Any, rows), 1))
        scanned = self.node("Scan", filled, example=[result.example], body=inner, num_scan_inputs=1)
        return scanned.head(rows)


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor in a graph. NumPy's operators and functions on it add nodes.

    Attributes:
        example: What it could be for one row, which gives its type and its other dimensions.
    """

    def __init__(self, graph: Graph, name: str, example: NDArray[Any]) -> None:
        self.graph, self.name, self.example = graph, name, example

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or function not in _FORMS:
            return NotImplemented
        if callable(form := _FORMS[function]):
            return form(*inputs)
        dtype = float if function is np.where else self.dtype
        operands = [x if isinstance(x, Value) else np.asarray(x, dtype) for x in inputs]
        if function is np.where and not isinstance(inputs[0], Value):
            operands[0] = np.asarray(inputs[0], bool)
        with np.errstate(all="ignore"):
            example = function(*map(_example, operands))
        if function is np.matmul:
            # Some builds of ONNX Runtime fold a factor next to a product into it, rounded to
            # float32. Changes of sign are exact, and keep the two apart.
            product = self.graph.node(form, *(-x for x in operands), example=example)
            return np.negative(-product)
        attributes = {"fmod": 1} if function is np.fmod else {}
        return self.graph.node(form, *operands, example=example, **attributes)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        return self.__array_ufunc__(function, "__call__", *inputs, **options)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.example.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def reshape(self, *shape: int) -> Value:
        return self.graph.node("Reshape", self, _int64(shape), example=self.example.reshape(shape))

    def astype(self, dtype: Any) -> Value:
        example = self.example.astype(dtype)
        return self.graph.node("Cast", self, example=example, to=_element_type(example))

    def take(self, positions: Any, axis: int) -> Value:
        positions = positions if isinstance(positions, Value) else _int64(positions)
        example = self.example.take(_example(positions), axis, mode="clip")
        return self.graph.node("Gather", self, positions, example=example, axis=axis)

    def __getitem__(self, key: tuple[slice, list[int]]) -> Value:
        """Only whole columns: `[:, positions]`."""
        return self.take(key[1], 1)

    def head(self, count: Value) -> Value:
        return self.graph.node("Slice", self, _int64([0]), count, example=self.example)

    def nonzero(self) -> Value:
        """The positions in a vector that are true."""
        return self.graph.node("NonZero", self, example=np.zeros((1, 1), np.int64)).reshape(-1)

    def argmax(self) -> Value:
        """Along each row. A tie goes to the first."""
        return self.graph.node("ArgMax", self, example=self.example.argmax(1), axis=1, keepdims=0)

    def softmax(self) -> Value:
        return self.graph.node("Softmax", self, example=self.example, axis=1)

    def declared(self, first: int | str = "rows") -> onnx.ValueInfoProto:
        shape = [first, *self.shape[1:]]
        return helper.make_tensor_value_info(self.name, _element_type(self.example), shape)

    def named(self, name: str) -> Value:
        self.graph.nodes.append(
            helper.make_node("Identity", [self.name], [name], next(self.graph.names))
        )
        return Value(self.graph, name, self.example)


def side_by_side(matrices: list[Value]) -> Value:
    example = np.hstack([matrix.example for matrix in matrices])
    return matrices[0].graph.node("Concat", *matrices, example=example, axis=1)


def require_finite(matrix: Any, may_be_missing: bool = False) -> Any:
    """The matrix, through a step that fails where `predict` would, with the reason as its name.

    No label could say that a row is invalid, since any may be a class.
    """
    valid = abs(matrix) < np.inf
    faults = row_sums((~(valid | np.isnan(matrix)) if may_be_missing else ~valid).astype(float))
    # ONNX has no assertion, but an index out of range is an error.
    zeros = matrix.graph.constant([0.0]).take(faults.astype(np.int64), 0)
    matrix.graph.nodes[-1].name += f": an input holds {'NaN or ' * (not may_be_missing)}infinity"
    return matrix + zeros


def row_sums(matrix: Any) -> Any:
    """As a column, of a value or an array."""
    return matrix @ np.ones((matrix.shape[1], 1))


def _example(operand: Any) -> Any:
    return operand.example if isinstance(operand, Value) else operand


def _int64(values: Any) -> NDArray[np.int64]:
    return np.asarray(values, np.int64)


def _element_type(example: NDArray[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(example.dtype))
