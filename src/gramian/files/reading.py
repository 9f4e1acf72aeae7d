"""Values from the JSON and the arrays that `writing` made, or that someone altered since.

Compiled loops and SciPy's sparse routines check no index, so every shape and range that they rely
on is checked here, or by the constructor that the value goes through.
"""

from __future__ import annotations

import datetime
import decimal
import itertools
import reprlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian.data.plain_graph import PlainGraph
from gramian.data.rows import MatrixRows, object_array
from gramian.data.table import Table
from gramian.files.archive import Archive
from gramian.files.schema import stored_type
from gramian.files.writing import MAX_DEPTH
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Precomputed
from gramian.kernels.notation.text import MAX_CHARACTERS, NUMPY_FUNCTIONS, parse
from gramian.kernels.structured.words import Vocabulary

# For the different kernels of one file together.
MAX_KERNEL_TEXT = MAX_CHARACTERS
_MOST_EQUAL_HASHES = 16
_PLAIN = {type(None), bool, int, float, str}


class Reader:
    """Decodes the values of one file."""

    def __init__(
        self, archive: Archive, written_in: int, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self._archive, self._written_in = archive, written_in
        self._functions = {**NUMPY_FUNCTIONS, **functions}
        self._kernels: dict[str | int, Kernel] = {}
        self._kernel_text = 0

    def decode(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep.")

        def each(nodes: list[Any]) -> list[Any]:
            return [
                inner if type(inner) in _PLAIN else self.decode(inner, depth + 1) for inner in nodes
            ]

        def fields(nodes: dict[str, Any]) -> dict[str, Any]:
            return {name: self.decode(inner, depth + 1) for name, inner in nodes.items()}

        match node:
            case None | int() | float() | str():
                return node
            case list():
                return each(node)
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(each(items))
            case {"set": list(items)}:
                return frozenset(_keys(each(items)))
            case {"dict": [list(keys), list(values)]}:
                return dict(zip(_keys(each(keys)), each(values), strict=True))
            case {"bytes": str(text)}:
                return bytes.fromhex(text)
            case {"decimal": str(text)}:
                return decimal.Decimal(text)
            case {"datetime": str(text)}:
                return datetime.datetime.fromisoformat(text)
            case {"date": str(text)}:
                return datetime.date.fromisoformat(text)
            case {"array": int(number)}:
                return self._archive.array(number)
            case {"scalar": {"array": int(number)}}:
                return self._archive.array(number).reshape(())[()]
            case {"objects": [list(shape), list(items)]}:
                return object_array(each(items)).reshape(shape)
            case {"strings": [{"array": int(text)}, {"array": int(lengths)}]}:
                return _strings(self._archive.array(text), self._archive.array(lengths))
            case {"sparse": [list(shape), *parts]}:
                return _sparse(shape, *(self._archive.array(part["array"]) for part in parts))
            case {"table": dict(columns)}:
                return _table(fields(columns))
            case {"positions": {"array": int(number)}}:
                positions = self._archive.array(number).reshape(-1)
                return MatrixRows(None, _indices(positions, np.iinfo(np.intp).max))
            case {"graph": [list(attributes), list(arcs)]}:
                return _graph(attributes, arcs)
            case {"kernel": None}:
                return Precomputed()
            case {"kernel": str(text)}:
                return self._kernel(text)
            case {"kernel": [int(number), {"array": int(text)}, list(weights)]}:
                # The text finds its vocabularies by name, for as long as they are held.
                _held = [Vocabulary(*each(pair)) for pair in weights]
                self._kernels[number] = self._kernel(self._archive.array(text).tobytes().decode())
                return self._kernels[number]
            case {"kernel": int(number)} if number in self._kernels:
                return self._kernels[number]
            case {"function": str(name)} if name in self._functions:
                return self._functions[name]
            case {"object": [str(name), dict(state)]} if stored := stored_type(
                name, self._written_in
            ):
                return stored.build(
                    _checked(name, stored.migrated(fields(state), self._written_in))
                )
        raise ValueError(f"it holds {reprlib.repr(node)}, which is no value of this format.")

    def _kernel(self, text: str) -> Kernel:
        if text not in self._kernels:
            self._kernel_text += len(text)
            if self._kernel_text > MAX_KERNEL_TEXT:
                raise ValueError(f"its kernels have more than {MAX_KERNEL_TEXT:,} characters.")
            self._kernels[text] = parse(text, self._functions)
        return self._kernels[text]


def _keys(keys: list[Any]) -> list[Any]:
    # Keys that share a hash take quadratic time to put in a set.
    if max(Counter(map(hash, keys)).values(), default=0) > _MOST_EQUAL_HASHES:
        raise ValueError("it holds a set or a mapping with too many keys of one hash.")
    return keys


def _indices(values: NDArray[Any], stop: int) -> NDArray[np.intp]:
    if values.size and not (values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < stop):
        raise ValueError("it holds an index that is out of range.")
    return values.astype(np.intp)


def _strings(encoded: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.object_]:
    text = encoded.tobytes().decode("utf-8", "surrogatepass")
    ends = [0, *np.cumsum(_indices(lengths, len(text) + 1)).tolist()]
    if ends[-1] != len(text):
        raise ValueError("the lengths of its strings do not add up to their text.")
    return object_array([text[a:b] for a, b in itertools.pairwise(ends)]).reshape(lengths.shape)


def _sparse(shape: list[int], data: Any, indices: Any, starts: Any) -> Any:
    _indices(indices, shape[-1])
    _indices(starts, len(data) + 1)
    # SciPy's own check skips the order of the row starts in a matrix that claims to be empty.
    if data.dtype.kind not in "biuf" or (starts[1:] < starts[:-1]).any():
        raise ValueError("it holds a sparse matrix that is not well formed.")
    matrix = sp.csr_array((data, indices, starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _table(columns: dict[str, Any]) -> Table:
    shapes = {values.shape if isinstance(values, np.ndarray) else () for values in columns.values()}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError("it holds a table whose columns are not arrays of one length.")
    return Table(columns)


def _graph(attributes: list[Any], arcs: list[Any]) -> PlainGraph:
    if not all(isinstance(text, str) for node in attributes for text in node.values()):
        raise ValueError("it holds a graph whose attributes are not text.")
    if not all(type(end) is int for end in arcs):
        raise ValueError("it holds a graph whose arcs are not pairs of positions.")
    return PlainGraph(attributes, _indices(np.array(arcs), len(attributes)).reshape(-1, 2))


def _is_resolved(kernel: Any) -> bool:
    return isinstance(kernel, Kernel) and kernel._is_resolved()


def _checked(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    # The constructor would resolve it, in time and memory that the file's size does not limit.
    if name == "Function" and not _is_resolved(fields.get("kernel")):
        raise ValueError("it holds a function with no kernel, or with a lengthscale of 'auto'.")
    return fields
