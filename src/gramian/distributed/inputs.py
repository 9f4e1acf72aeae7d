"""Dask arrays and data frames as shards on a cluster, checked where they lie."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramian.data.rows import concatenate, is_lazy, read_rows
from gramian.data.weights import read_weights, require_length, require_some
from gramian.distributed.shards import ClusterShards, Shard, active_client, run_each
from gramian.runtime import Runtime
from gramian.solvers.shards import Batch

Reader = Callable[[Any], Any]
# The tasks of a data frame after which the order of its rows depends on the plan, or on chance.
_REORDERING = re.compile(r"(simple|task|disk|p2p)shuffle|hashjoinp2p|broadcastjoin")


def partitions(data: Any) -> list[Any]:
    """A delayed value for each block of whole rows."""
    if not hasattr(type(data), "ndim") or data.ndim not in (1, 2):
        raise ValueError(
            "Expected a Dask array or data frame with one or two dimensions, but got "
            f"{str(data).splitlines()[0]}."
        )
    if hasattr(type(data), "rechunk") and data.numblocks[1:] > (1,):
        data = data.rechunk({1: -1})
    # Optimised one by one, X and y would each repeat the work that they share.
    blocks = data.to_delayed(optimize_graph=False)
    return list(blocks.flat if isinstance(blocks, np.ndarray) else blocks)


def is_frame(data: Any) -> bool:
    """Whether this is a Dask data frame or series."""
    return is_lazy(data) and hasattr(type(data), "map_partitions")


def read_shards(
    X: Any, y: Any, sample_weight: Any, read_targets: Reader | None, runtime: Runtime
) -> ClusterShards:
    """The rows whose weight is not 0, split as X is.

    Targets and weights go with rows by position. They may be split otherwise, or be local.
    """
    client = active_client()
    given = {"X": X, "y": y if read_targets else None, "sample_weight": sample_weight}
    _require_one_order(given)
    # Planned together, frames read only the columns that they need, and share one order of rows.
    if frames := {name: data for name, data in given.items() if is_frame(data)}:
        given |= zip(frames, client.persist(list(frames.values())), strict=True)
    lazy = {name: partitions(data) for name, data in given.items() if is_lazy(data)}
    # One graph for all, so that what they have in common is computed once.
    computed = iter(client.compute([*itertools.chain(*lazy.values())], optimize_graph=False))
    futures = {name: [next(computed) for _ in parts] for name, parts in lazy.items()}
    forms = client.gather({name: run_each(client, _form, own) for name, own in futures.items()})
    bounds = {name: np.cumsum([0, *(rows for rows, _ in own)]) for name, own in forms.items()}
    for name, own in forms.items():
        if len({columns for rows, columns in own if rows}) > 1:
            raise ValueError(f"The partitions of {name} do not all have the same columns.")
    if not (size := int(bounds["X"][-1])):
        raise ValueError("Found X with 0 sample(s) while a minimum of 1 is required.")
    wanted = [slice(*ends) for ends in itertools.pairwise(bounds["X"]) if ends[0] < ends[1]]

    def cut(name: str, read: Reader) -> list[Any]:
        if name in futures:
            require_length(name, int(bounds[name][-1]), size)
            stretches = [_stretches(futures[name], bounds[name], span) for span in wanted]
            return run_each(client, functools.partial(_joined, read), stretches, name=name)
        values = read(given[name])
        require_length(name, values.shape[0], size)
        return [values[span] for span in wanted]

    weigh = _weights if "sample_weight" in lazy else lambda local: read_weights(local, size)
    columns = (
        cut("X", read_rows),
        cut("y", read_targets) if read_targets else [None] * len(wanted),
        [None] * len(wanted) if sample_weight is None else cut("sample_weight", weigh),
    )
    # A worker runs as many tasks at once as it has threads, so each task keeps to one.
    make = functools.partial(_shard, dataclasses.replace(runtime, threads=1, verbose=False))
    shards = ClusterShards(client, run_each(client, make, *columns, name="shard"), runtime)
    require_some(shards.size)
    return shards


def _require_one_order(given: dict[str, Any]) -> None:
    """Frames are planned together, but an array's plan is fixed, with a shuffle of its own."""
    given = {name: data for name, data in given.items() if is_lazy(data) or np.ndim(data)}
    if all(map(is_frame, given.values())):
        return
    shuffles = {name: _shuffles(data) for name, data in given.items()}
    mixed = any(map(is_frame, given.values()))
    for name, own in shuffles.items():
        if own != shuffles["X"] or (own and mixed):
            raise ValueError(
                "After a merge, sort or shuffle, Dask may order the rows of "
                f"{' and '.join(given)} differently. Pass {name} and the others as columns of one "
                "frame, such as frame[['a', 'b']] and frame['y'], without .values or .compute(). "
                "Or persist() the frame first."
            )


def _shuffles(data: Any) -> set[Any]:
    """Those that are still to run."""
    from dask.task_spec import Alias
    from distributed import Future

    graph = (data.optimize() if is_frame(data) else data).__dask_graph__() if is_lazy(data) else {}
    return {
        key
        for key, task in graph.items()
        if _REORDERING.search(str(key)) and not isinstance(task, Future | Alias)
    }


def _form(part: Any) -> tuple[int, tuple[Any, ...]]:
    return part.shape[0], tuple(part.columns if hasattr(part, "columns") else part.shape[1:])


def _stretches(futures: Sequence[Any], bounds: Any, span: slice) -> list[list[Any]]:
    """The partitions that hold these rows, each with the start and stop of its share."""
    first, stop = bounds.searchsorted(span.start, "right") - 1, bounds.searchsorted(span.stop)
    return [
        [futures[k], max(0, span.start - bounds[k]), span.stop - bounds[k]]
        for k in range(first, stop)
        if bounds[k] < bounds[k + 1]
    ]


def _joined(read: Reader, stretches: Sequence[Sequence[Any]]) -> Any:
    parts = [read(getattr(part, "iloc", part)[start:stop]) for part, start, stop in stretches]
    return parts[0] if len(parts) == 1 else concatenate(parts)


def _weights(part: Any) -> Any:
    return read_weights(part, part.shape[0], partial=True)


def _shard(runtime: Runtime, rows: Any, targets: Any, weights: Any) -> Batch:
    shard = Shard(rows, targets, np.ones(rows.shape[0]) if weights is None else weights, runtime)
    return shard if shard.weights.all() else shard[np.flatnonzero(shard.weights)]
