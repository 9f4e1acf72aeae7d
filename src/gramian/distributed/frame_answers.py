"""The answers for a Dask data frame: a Dask array that stays in step with the frame's rows.

Dask plans a frame's computation anew each time, and the order of rows after a merge or a shuffle
depends on that plan. An ordinary array has its plan fixed when it is made, so it would not line up
with the frame's columns. This one remains a step in the frame's own plan.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr import expr, new_collection

from gramian.data.rows import object_array
from gramian.distributed.inputs import as_array, is_frame

_SINGLE = int | float | str | np.generic | np.dtype | type | None


def each_block(frame: Any, function: Callable[..., Any], *args: Any) -> Any:
    """A step of the frame's plan. Dask takes it for a series, though its blocks are not."""
    return frame.map_partitions(
        function, *args, meta=pd.Series(dtype=float), enforce_metadata=False
    )


class _ArrayBlocks(expr.Blockwise):
    """The same blocks, which `compute` joins into one NumPy array."""

    _parameters: ClassVar[list[str]] = ["frame"]

    @staticmethod
    def operation(block: Any) -> Any:
        return block

    def finalize_compute(self) -> Any:
        boxed = each_block(new_collection(self.frame), _boxed)
        return each_block(boxed.repartition(npartitions=1), _unboxed).expr


def _boxed(block: Any) -> Any:
    return pd.Series(object_array([block]))


def _unboxed(blocks: Any) -> Any:
    return np.concatenate(blocks.tolist())


def _labelled(block: Any, part: Any, columns: Any) -> Any:
    index = getattr(part, "index", part)
    if block.ndim == 1 and not isinstance(columns, list):
        return pd.Series(block, index, name=columns)
    return pd.DataFrame(block, index, columns)


class FrameAnswers(da.Array):
    """It keeps in step when computed, persisted or assigned, and through work on each row."""

    @classmethod
    def of(cls, blocks: Any, empty: Any) -> FrameAnswers:
        delayed = blocks.to_delayed()
        plain = as_array(delayed, [np.nan] * len(delayed), empty)
        answers = cls(plain.dask, plain.name, plain.chunks, meta=empty)
        answers._blocks, answers._empty, answers._name_as_made = blocks, empty, plain.name
        return answers

    @property
    def _in_step(self) -> bool:
        """Writing to an array gives it a new name."""
        return bool(self.name == self.__dict__.get("_name_as_made"))

    @property
    def expr(self) -> Any:
        """Dask plans all collections that have one of these together."""
        if not self._in_step:
            raise AttributeError("expr")
        return _ArrayBlocks(self._blocks.expr)

    def __dask_postpersist__(self) -> Any:
        if not self._in_step:
            return super().__dask_postpersist__()
        rebuild, args = new_collection(self.expr).__dask_postpersist__()
        return lambda graph, **options: self.of(rebuild(graph, *args, **options), self._empty), ()

    def __call__(self, frame: Any) -> Any:
        """As a column of the frame. `assign` calls whatever can be called."""
        if self.ndim > 1:
            raise ValueError("A column takes one answer for each row. Choose it, as with [:, 1].")
        return self.to_dask_dataframe(index=frame.index)

    def to_dask_dataframe(self, columns: Any = None, index: Any = None, meta: Any = None) -> Any:
        if index is None or not self._in_step:
            return super().to_dask_dataframe(columns, index, meta)
        # A frame's index would have Dask read every column.
        if isinstance(index.expr, expr.Index) and index.expr.frame.ndim == 2:
            index = new_collection(index.expr.frame)[[]]
        empty = _labelled(self._empty, index._meta, columns) if meta is None else meta
        return self._blocks.map_partitions(_labelled, index, columns, meta=empty)

    def __getitem__(self, key: Any) -> Any:
        match key:
            case tuple([slice(start=None, stop=None, step=None), int() as place]) if self._in_step:
                return self._by_row(np.take, (self, place), {"axis": 1})
        return super().__getitem__(key)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        plain = method == "__call__" and ufunc.nout == 1 and not (ufunc.signature or options)
        if plain and self._can_follow(operands):
            return self._by_row(ufunc, operands, {})
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        plain = len(operands) == 3 if function is np.where else function in (np.round, np.clip)
        if plain and self._can_follow([*operands, *options.values()]):
            return self._by_row(function, operands, options)
        return super().__array_function__(function, types, operands, options)

    def _can_follow(self, operands: Sequence[Any]) -> bool:
        """Whether each is a single value, or has one like this array for each of the same rows."""
        lazy = [each for each in operands if not isinstance(each, _SINGLE)]
        steps = list(map(_blocks_of, lazy))
        return (
            self._in_step
            and all(is_frame(step) and step.ndim == 1 for step in steps)
            and all(each.ndim == self.ndim for each in lazy)
            and expr.are_co_aligned(*(step.expr for step in steps))
        )

    def _by_row(self, function: Any, operands: Sequence[Any], options: Any) -> FrameAnswers:
        """`function` of each block. The operands have passed `_can_follow`."""
        call = functools.partial(_on_arrays, function, options)
        empties = (getattr(each, "_empty", getattr(each, "_meta", each)) for each in operands)
        blocks = each_block(self._blocks, call, *map(_blocks_of, operands))
        return self.of(blocks, call(None, *empties))


def _blocks_of(operand: Any) -> Any:
    return operand._blocks if isinstance(operand, FrameAnswers) and operand._in_step else operand


def _on_arrays(function: Any, options: Any, _: Any, *operands: Any) -> Any:
    arrays = (each.to_numpy() if isinstance(each, pd.Series) else each for each in operands)
    return function(*arrays, **options)


def _row_by_row(name: str) -> Callable[..., Any]:
    """The array's method, which keeps in step unless it joins rows."""

    def method(self: FrameAnswers, *operands: Any, **options: Any) -> Any:
        axis = options.get("axis", operands[0] if operands else None)
        within_rows = name not in _REDUCTIONS or (self.ndim == 2 and axis in (1, -1))
        if within_rows and self._can_follow([self, *operands, *options.values()]):
            return self._by_row(functools.partial(_called, name), [self, *operands], options)
        return getattr(da.Array, name)(self, *operands, **options)

    return method


def _called(name: str, block: Any, *operands: Any, **options: Any) -> Any:
    return getattr(block, name)(*operands, **options)


_REDUCTIONS = ["argmax", "argmin", "max", "min", "sum"]
_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or"]
_OPERATORS = [*_BINARY, *(f"r{name}" for name in _BINARY)]
_OPERATORS += ["eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"]
for _name in ("astype", "clip", "round", *_REDUCTIONS, *(f"__{name}__" for name in _OPERATORS)):
    setattr(FrameAnswers, _name, _row_by_row(_name))
