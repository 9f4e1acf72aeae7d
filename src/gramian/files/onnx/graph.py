"""ONNX graphs, written as NumPy expressions.

Only operators that ONNX Runtime has for float64, and that are spelled alike from opset 12 on, are
used. So a graph keeps the digits that cancelling coefficients need, and fits into any pipeline.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.sign: "Sign",
    np.maximum: "Max",
    np.minimum: "Min",
    np.matmul: "MatMul",
    np.greater: "Greater",
    np.less: "Less",
    np.equal: "Equal",
    np.invert: "Not",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.fmod: "Mod",
}
_FORMULAS: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.cos: lambda x: np.sin(x + np.pi / 2),
    np.log1p: lambda x: np.log(1 + x),
    np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(1 + np.minimum(abs(x), 1e150) ** 2)),
    np.isnan: lambda x: ~np.equal(x, x),
    np.greater_equal: lambda x, y: ~(x < y),
    np.less_equal: lambda x, y: ~(x > y),
}


def can_apply(function: object) -> bool:
    return isinstance(function, np.ufunc) and (function in _OPERATORS or function in _FORMULAS)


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
        names = [(own if isinstance(own, Value) else self.constant(own)).name for own in inputs]
        name = next(self.names)
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Value(self, name, np.asarray(example))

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
        return self.node("Scan", matrix, example=[result.example], body=inner, num_scan_inputs=1)


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor in a graph. NumPy's operators and ufuncs on it add nodes.

    Attributes:
        example: What it could be for one row, which gives its type and its other dimensions.
    """

    def __init__(self, graph: Graph, name: str, example: NDArray[Any]) -> None:
        self.graph, self.name, self.example = graph, name, example

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or not can_apply(function):
            return NotImplemented
        if function in _FORMULAS:
            return _FORMULAS[function](*inputs)
        operands = [
            x if isinstance(x, Value) else np.asarray(x, self.example.dtype) for x in inputs
        ]
        with np.errstate(all="ignore"):
            example = function(*map(_example, operands))
        attributes = {"fmod": 1} if function is np.fmod else {}
        return self.graph.node(_OPERATORS[function], *operands, example=example, **attributes)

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


def where(condition: Value, yes: Any, no: Any) -> Value:
    choices = [own if isinstance(own, Value) else np.asarray(own, float) for own in (yes, no)]
    example = np.where(condition.example, *map(_example, choices))
    return condition.graph.node("Where", condition, *choices, example=example)


def side_by_side(matrices: list[Value]) -> Value:
    example = np.hstack([matrix.example for matrix in matrices])
    return matrices[0].graph.node("Concat", *matrices, example=example, axis=1)


def row_sums(matrix: Any) -> Any:
    """As a column, of a value or an array."""
    return matrix @ np.ones((matrix.shape[1], 1))


def _example(operand: Any) -> Any:
    return operand.example if isinstance(operand, Value) else operand


def _int64(values: Any) -> NDArray[np.int64]:
    return np.asarray(values, np.int64)


def _element_type(example: NDArray[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(example.dtype))
