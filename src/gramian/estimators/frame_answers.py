"""The answers for a Dask data frame: a Dask array that stays in step with the frame's rows.

Dask plans a frame's computation anew each time, and the order of rows after a merge or a shuffle
depends on that plan. An ordinary array has its plan fixed when it is made, so it would not line up
with the frame's columns. This one remains a step in the frame's own plan.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr import expr, new_collection

from gramian.data.rows import object_array
from gramian.estimators.cluster import as_array


def each_block(frame: Any, function: Callable[..., Any], *args: Any) -> Any:
    """A step of the frame's plan. Dask takes it for a series, though its blocks are not."""
    return frame.map_partitions(
        function, *args, meta=pd.Series(dtype=float), enforce_metadata=False
    )


class _ArrayBlocks(expr.Blockwise):  # type: ignore[misc]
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


def _as_column(block: Any, part: Any) -> Any:
    return pd.Series(block, index=part.index)


class FrameAnswers(da.Array):  # type: ignore[misc]
    """It keeps in step when computed, persisted or assigned, and through `[:, k]` and `> 0.5`."""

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
        if not self._in_step:
            return self.to_dask_dataframe(index=frame.index)
        # The frame's `index` would have Dask read every column.
        return self._blocks.map_partitions(_as_column, frame[[]], meta=pd.Series(self._empty))

    def __getitem__(self, key: Any) -> Any:
        match key:
            case tuple([slice(start=None, stop=None, step=None), int()]) if self._in_step:
                return self._mapped(operator.getitem, key)
        return super().__getitem__(key)

    def _mapped(self, function: Callable[..., Any], operand: Any) -> FrameAnswers:
        return self.of(each_block(self._blocks, function, operand), function(self._empty, operand))


def _with_a_number(name: str) -> Callable[[FrameAnswers, Any], Any]:
    def apply(self: FrameAnswers, other: Any) -> Any:
        if self._in_step and np.isscalar(other):
            return self._mapped(getattr(operator, name), other)
        return getattr(da.Array, name)(self, other)

    return apply


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv"):
    setattr(FrameAnswers, f"__{_name}__", _with_a_number(f"__{_name}__"))
