"""NumPy's arrays and records, as translated code sees them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramian.compiler.llvm.code import Operand, Type


def element_of(dtype: Any) -> str:
    """LLVM's name for a NumPy type. Unsigned numbers are read as signed."""
    dtype = np.dtype(dtype)
    return {"f": "float", "d": "double"}.get(dtype.char, f"i{8 * dtype.itemsize}")


class Lanes(Operand):
    """The index of a `simd` loop: consecutive `places` from the `first`, as int32."""

    def __init__(self, first: Operand, places: Operand) -> None:
        super().__init__(first.code, places.type, places.name)
        self.first = first


@dataclass
class View:
    """An array. Its strides are in bytes, and it is `contiguous` if its last axis is."""

    address: Operand
    dtype: np.dtype[Any]
    shape: Sequence[Any]
    strides: Sequence[Any]
    contiguous: bool = True

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self[index[0]][index[1]]
        if isinstance(index, slice):
            start, stop = index.start or 0, index.stop or self.shape[0]
            shape = [stop - start, *self.shape[1:]]
            return replace(self, address=self._address(start), shape=shape)
        if len(self.shape) > 1:
            rest = self.shape[1:], self.strides[1:]
            return View(self._address(index), self.dtype, *rest, self.contiguous)
        if self.dtype.names:
            return Record(self._address(index), self.dtype)
        pointer, offset, lanes = self._place(index)
        return pointer.vector(offset, lanes)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, tuple):
            self[index[0]][index[1]] = value
            return
        pointer, offset, lanes = self._place(index)
        value = pointer.code.literal(value, Type(pointer.element, lanes))
        pointer[offset] = value if value.type.lanes == lanes else value.spread(lanes)

    def _address(self, index: Any) -> Any:
        stride = self.dtype.itemsize if self.contiguous and len(self.shape) < 2 else self.strides[0]
        return self.address + self.address.code.literal(index).to("i64") * stride

    def _place(self, index: Any) -> tuple[Any, Any, int]:
        element, index = element_of(self.dtype), self.address.code.literal(index)
        if isinstance(index, Lanes) and self.contiguous:
            return self.address.pointer(element), index.first, index.type.lanes
        if index.type.lanes:
            raise TypeError("A simd loop reads only contiguous arrays, and only at its own index.")
        if self.contiguous:
            return self.address.pointer(element), index.to("i64"), 0
        return self._address(index).pointer(element), 0, 0


class Record:
    """An item of a structured array, whose fields are its attributes."""

    def __init__(self, address: Operand, dtype: np.dtype[Any]) -> None:
        vars(self).update(_address=address, _fields=dtype.fields)

    def _field(self, name: str) -> View:
        dtype, offset = self._fields[name]
        return View(self._address + offset, dtype.base, dtype.shape, ())

    def __getattr__(self, name: str) -> Any:
        field = self._field(name)
        return field if field.shape else field[0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._field(name)[0] = value
