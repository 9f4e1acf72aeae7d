"""64-bit hashes that are the same in every process, unlike Python's own."""

from __future__ import annotations

import datetime
import hashlib
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.plain_graph import PlainGraph, is_graph

Hashes = NDArray[np.uint64]


class NoStableText(TypeError):
    """An object's text may hold its address, and so would differ in the next process."""


def mixed(values: NDArray[Any]) -> Hashes:
    """A bijection of 64-bit integers that scatters them, so that sums of hashes rarely collide."""
    bits: Hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(odd)
    bits ^= bits >> np.uint64(31)
    return bits


def text_hashes(texts: list[str]) -> Hashes:
    known = {
        text: hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        for text in set(texts)
    }
    return np.frombuffer(b"".join(map(known.__getitem__, texts)), "<u8").astype(np.uint64)


def cell_hashes(cells: NDArray[Any], keys: Hashes) -> Hashes:
    """A hash of each cell under the odd key of its column. Zero hashes to 0, stored or not."""
    bits = _bits(cells)
    bits ^= bits >> np.uint64(32)
    bits *= keys
    bits ^= bits >> np.uint64(29)
    bits *= keys
    return bits


def _bits(cells: NDArray[Any]) -> Hashes:
    """A new array. Equal numbers get equal bits whatever their type, and so do missing values."""
    if cells.dtype.kind in "mM":
        cells = (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    if cells.dtype.kind in "fiub":
        # Adding 0 turns -0.0 into 0.0.
        values: NDArray[np.float64] = np.add(cells, 0.0, dtype=np.float64)
        values[np.isnan(values)] = np.nan
        return values.view(np.uint64)
    items = cells.ravel()
    words = set(map(type, listed := items.tolist())) <= {str, type(None)}
    if words and len(distinct := list(set(listed))) < len(listed):
        known = dict(zip(distinct, _bits(np.array(distinct, object)).tolist(), strict=True))
        return np.fromiter(map(known.get, listed), np.uint64).reshape(cells.shape)
    numeric = np.array([type(item) is not str and _is_number(item) for item in items], dtype=bool)
    bits = np.empty(len(items), np.uint64)
    bits[numeric] = _bits(items[numeric].astype(np.float64))
    bits[~numeric] = text_hashes([_stable_text(item) for item in items[~numeric]])
    return bits.reshape(cells.shape)


def _is_number(item: Any) -> bool:
    return item is None or isinstance(item, numbers.Real | np.bool)


def _stable_text(item: Any) -> str:
    if isinstance(item, str | bytes | datetime.date | np.datetime64):
        return str(item)
    if _is_number(item):
        return str(np.float64(item))
    if isinstance(item, list | tuple | np.ndarray):
        return repr([_stable_text(part) for part in item])
    if isinstance(item, set | frozenset):
        return repr(sorted(map(_stable_text, item)))
    if isinstance(item, dict):
        return _stable_text({_stable_text(pair) for pair in item.items()})
    if is_graph(item):
        graph = PlainGraph.of(item)
        return repr((graph.attributes, graph.arcs.tolist()))
    raise NoStableText
