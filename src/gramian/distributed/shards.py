"""Shards that stay on the workers of a Dask cluster. Nothing here imports Dask until it is used.

Everything on the workers is the result of a task, never scattered, so the scheduler can make it
again when a worker is lost. Sums are taken in a fixed order, so the result is then the same.
"""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramian.compiler.spans import spans
from gramian.data.rows import concatenate
from gramian.runtime import Indices, Runtime
from gramian.solvers.basis import Basis
from gramian.solvers.shards import Batch, Result, Shards

# So many sums are added in one task, which holds them all at once.
_FAN_IN = 8
_SECONDS_TO_CONNECT = 10


class Shard(Batch):
    """A batch that tells the scheduler its size, so that work goes to the rows and not back."""

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        parts = (getattr(part, "columns", part) for part in (self.rows, self.targets, self.weights))
        return sum(map(sizeof, parts))

    def __getstate__(self) -> dict[str, Any]:
        # The pieces are views of the rows, which pickling would turn into copies.
        return {name: value for name, value in vars(self).items() if name != "pieces"}


class ClusterShards(Shards):
    """The futures of `Shard`s, in the order of the rows. `runtime` is that of this process."""

    def __init__(self, client: Any, futures: Sequence[Any], runtime: Runtime) -> None:
        sizes = client.gather(run_each(client, len, futures))
        self._client, self.runtime, self.size = client, runtime, sum(sizes)
        self._futures = [future for future, size in zip(futures, sizes, strict=True) if size]
        self._bounds = np.cumsum([0, *filter(None, sizes)])
        self._bases: dict[Basis, Any] = {}

    @property
    def whole(self) -> Batch:
        raise ValueError("This fit needs all rows in one process, but they are on a Dask cluster.")

    def each(self, step: Callable[..., Result], *args: Any) -> list[Result]:
        return list(self._client.gather(self._submit(_on_shard, step, args)))

    def total(self, step: Callable[..., Sequence[Any]], *args: Any) -> list[Any]:
        sums = self._submit(_on_pieces, step, args)
        while len(sums) > 1:
            sums = run_each(self._client, _added, [sums[s] for s in spans(len(sums), _FAN_IN)])
        # What arrives over the network may be read-only.
        return [term.copy() if isinstance(term, np.ndarray) else term for term in sums[0].result()]

    def mapped(self, step: Callable[..., Batch], *args: Any) -> ClusterShards:
        return ClusterShards(self._client, self._submit(_on_shard, step, args), self.runtime)

    def gathered(self) -> Batch:
        return self.take(np.arange(self.size))

    def spread(self, work: Callable[[Any], Result], jobs: Sequence[Any]) -> list[Result]:
        return list(self._client.gather(run_each(self._client, work, jobs, name="job")))

    def take(self, positions: Indices) -> Batch:
        order = np.argsort(positions)
        places = zip(self._futures, self._by_shard(positions[order]), strict=True)
        futures, chosen = zip(*((future, own) for future, own in places if len(own)), strict=True)
        parts = self._client.gather(run_each(self._client, Shard.__getitem__, futures, chosen))
        rows, weights = concatenate([p.rows for p in parts]), [p.weights for p in parts]
        targets = None if parts[0].targets is None else concatenate([p.targets for p in parts])
        return Batch(rows, targets, np.concatenate(weights), self.runtime)[np.argsort(order)]

    def without(self, positions: Indices) -> ClusterShards:
        """The other rows. The positions must be sorted."""
        futures = run_each(self._client, _without, self._futures, self._by_shard(positions))
        return ClusterShards(self._client, futures, self.runtime)

    def _by_shard(self, ordered: Indices) -> list[Indices]:
        parts = np.split(ordered, ordered.searchsorted(self._bounds[1:-1]))
        return [own - start for own, start in zip(parts, self._bounds, strict=False)]

    def _submit(self, run: Callable[..., Any], step: Any, args: Sequence[Any]) -> list[Any]:
        sent = [[self._sent(arg)] * len(self._futures) for arg in args]
        task = functools.partial(run, step)
        return run_each(self._client, task, self._futures, *sent, name=step.__name__)

    def _sent(self, value: Any) -> Any:
        """A future, so that each worker gets the value once. A basis serves many passes."""
        if isinstance(value, Basis) and value in self._bases:
            return self._bases[value]
        (future,) = run_each(self._client, functools.partial(_first, value), [0], name="argument")
        if isinstance(value, Basis):
            self._bases[value] = future
        return future


def active_client() -> Any:
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "Dask data is fitted and scored on a cluster, but no dask.distributed client is "
            "active. Start one with Client(ADDRESS), or pass X.compute() to work in this process."
        ) from None


def connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask. Install Gramian with its extra: [dask]."
        ) from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address}: {error}") from None
    if not client.nthreads():
        client.close()
        raise ValueError(f"The scheduler at {address} has no workers. Start some: dask worker.")
    return client


def run_each(client: Any, task: Any, *columns: Sequence[Any], name: str = "") -> list[Any]:
    """As `map`, on the workers. The scheduler learns how long tasks take by their name."""
    import dask

    key = f"gramian_{(name or task.__name__).strip('_')}-{uuid.uuid4().hex}"
    keys = [(key, index) for index in range(len(columns[0]))]
    # Dask's advice against large tasks is to scatter, and scattered data dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return list(client.map(task, *columns, key=keys))


def _first(value: Any, _: object) -> Any:
    return value


def _without(shard: Shard, positions: Indices) -> Batch:
    return shard[np.delete(np.arange(len(shard)), positions)]


def _on_shard(step: Callable[..., Result], shard: Shard, *args: Any) -> Result:
    with shard.runtime:
        return step(shard, *args)


def _on_pieces(step: Callable[..., Sequence[Any]], shard: Shard, *args: Any) -> list[Any]:
    return shard.total(step, *args)


def _added(sums: Sequence[Sequence[Any]]) -> list[Any]:
    return [sum(terms) for terms in zip(*sums, strict=True)]
