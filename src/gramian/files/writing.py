"""A model as JSON and a list of arrays. `reading` is the inverse.

JSON's own values stand for themselves. Any other value is an object with one key, its tag.
"""

from __future__ import annotations

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian.data.plain_graph import PlainGraph, is_graph
from gramian.data.rows import MatrixRows
from gramian.data.table import Table
from gramian.files.archive import PLAIN_KINDS
from gramian.files.schema import TYPES, stored_name
from gramian.fitting.process_search import is_foreign
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Precomputed, function_name
from gramian.kernels.notation.text import is_built_in, is_spellable, user_code
from gramian.kernels.structured.words import vocabularies

MAX_DEPTH = 32
_LONGEST_KERNEL_IN_PLACE = 10_000


class Writer:
    """Encodes values, and collects what they refer to.

    Attributes:
        arrays: The arrays, in the order of their numbers.
        functions: The user's own code, which a file holds only by name.
    """

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.functions: dict[str, Callable[..., Any]] = {}
        self._places: list[str] = []
        self._kernels: dict[tuple[str, Kernel], int] = {}

    def encode(self, value: Any, place: str = "") -> Any:
        """The JSON for a value. `place` is the attribute that holds it, for error messages."""
        if len(self._places) > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep.")
        self._places.append(place)
        node = self._node(value)
        self._places.pop()
        return node

    def _node(self, value: Any) -> Any:
        match value:
            case np.generic() if not isinstance(value, float | str):
                return {"scalar": self._array(np.asarray(value))}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | int() | float() | str():
                return value
            case list() | range():
                return self._each(value)
            case tuple():
                return {"tuple": self._each(value)}
            case set() | frozenset():
                return {"set": self._each(sorted(value, key=repr))}
            case Mapping():
                return {"dict": [self._each(value.keys()), self._each(value.values())]}
            case bytes():
                return {"bytes": value.hex()}
            case decimal.Decimal():
                return {"decimal": str(value)}
            case datetime.datetime():
                return {"datetime": value.isoformat()}
            case datetime.date():
                return {"date": value.isoformat()}
            case np.ndarray():
                return self._array(value)
            case np.random.RandomState() | np.random.Generator():
                return None
            case Table():
                return {"table": self._fields(value.columns)}
            case MatrixRows():
                return {"positions": self._array(value.positions)}
            case Precomputed():
                return {"kernel": None}
            case Kernel():
                return {"kernel": self._kernel(value)}
            case _ if sp.issparse(value):
                return self._sparse(value)
            case _ if hasattr(value, "to_numpy") and len(value.shape) == 1:
                return self._array(value.to_numpy())
            case _ if is_graph(value):
                graph = PlainGraph.of(value)
                return {"graph": [graph.attributes, graph.arcs.ravel().tolist()]}
            case _ if name := stored_name(value):
                return {"object": [name, self._fields(TYPES[name].fields_of(value))]}
            # scikit-learn's kernels can be called, but they are no functions with a name.
            case _ if callable(value) and not (isinstance(value, type) or is_foreign(value)):
                return {"function": self._name(value)}
        raise self._refusal(f"a value of type {type(value).__name__}")

    def _kernel(self, kernel: Kernel) -> Any:
        """Its text. A large one goes into arrays once, and is then known by its number."""
        for code in user_code(kernel):
            self._name(code)
        key = self._places[0], kernel  # The notes are also read without the model.
        if key in self._kernels:
            return self._kernels[key]
        text, needed = str(kernel), vocabularies(kernel)
        if len(text) <= _LONGEST_KERNEL_IN_PLACE and not needed:
            return text
        self._kernels[key] = number = len(self._kernels)
        weights = [[self._array(own.terms), self._array(own.idf), own.any_script] for own in needed]
        return [number, self._array(np.frombuffer(text.encode(), np.uint8)), weights]

    def _each(self, values: Any) -> list[Any]:
        return [self.encode(value) for value in values]

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value, name) for name, value in fields.items()}

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in PLAIN_KINDS:
            self.arrays.append(array.view(array.dtype.str))  # The view drops a dtype's metadata.
            return {"array": len(self.arrays) - 1}
        if array.dtype.kind not in "OT":
            raise self._refusal(f"an array of {array.dtype}")
        items = array.ravel().tolist()
        if not all(isinstance(item, str) for item in items):
            return {"objects": [array.shape, self._each(items)]}
        # Training texts can be far longer than a manifest may be.
        text = np.frombuffer("".join(items).encode("utf-8", "surrogatepass"), np.uint8)
        lengths = np.array([len(item) for item in items], np.int64).reshape(array.shape)
        return {"strings": [self._array(text), self._array(lengths)]}

    def _sparse(self, value: Any) -> Any:
        matrix = sp.csr_array(value)
        parts = matrix.data, matrix.indices, matrix.indptr
        return {"sparse": [[int(length) for length in matrix.shape], *map(self._array, parts)]}

    def _name(self, code: Callable[..., Any]) -> str:
        name = function_name(code)
        if not is_spellable(code):
            raise ValueError(
                f"a model file holds a function by its name, and {name} has none. Define it with "
                "def, and give it to load as functions={'name': name}."
            )
        if not is_built_in(code) and self.functions.setdefault(name, code) != code:
            raise ValueError(f"it has two different functions named {name}. Rename one.")
        return name

    def _refusal(self, what: str) -> ValueError:
        place = ".".join(filter(None, self._places))
        return ValueError(
            f"{f'{place} holds' if place else 'it is'} {what}. A model file holds only data and "
            "Gramian's own estimators, kernels and functions, and pipelines of those; for "
            "anything else, use pickle."
        )
