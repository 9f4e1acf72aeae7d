"""Kernels on labelled graphs."""

from __future__ import annotations

import hashlib
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.kernels.base import whole
from gramian.kernels.counts import CountKernel, Occurrences, mixed
from gramian.kernels.rows import Rows, objects
from gramian.runtime import Indices

MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class PlainGraph:
    """All that the kernels read of a graph, in a form that a model file can hold.

    Attributes:
        attributes: For each node, its attributes as text.
        arcs: Pairs (node, neighbour) of positions; an undirected edge appears both ways.
    """

    attributes: list[dict[str, str]]
    arcs: Indices

    @classmethod
    def of(cls, graph: Any) -> PlainGraph:
        """Read a networkx graph, without importing networkx."""
        if isinstance(graph, cls):
            return graph
        if not (hasattr(graph, "adj") and hasattr(graph, "nodes")):
            raise ValueError(f"WeisfeilerLehman needs networkx graphs, not {type(graph).__name__}.")
        position = {node: index for index, node in enumerate(graph.nodes)}
        arcs = [
            (position[node], position[other])
            for node, others in graph.adj.items()
            for other in others
            for _ in range(graph.number_of_edges(node, other) if graph.is_multigraph() else 1)
        ]
        attributes = [
            {str(key): _label_text(value) for key, value in data.items()}
            for _, data in graph.nodes(data=True)
        ]
        return cls(attributes, np.array(arcs, dtype=np.intp).reshape(-1, 2))


def _label_text(value: Any) -> str:
    """Labels that compare equal, such as 6, 6.0 and NumPy's 6, get one text."""
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(value)


@dataclass(frozen=True, repr=False)
class WeisfeilerLehman(CountKernel):
    """The subtree kernel: pairs of nodes with equal labels, summed over rounds of relabelling.

    Each round replaces a node's label by that label together with its neighbours' labels.

    Args:
        iterations: Rounds of relabelling. The original labels count too.
        label: The node attribute that holds the label. With None, only structure counts.
    """

    iterations: int = 3
    label: str | None = "label"

    def __post_init__(self) -> None:
        self._set(iterations=whole("iterations", self.iterations, 0, MAX_ITERATIONS))
        if not isinstance(self.label, str | None):
            raise ValueError(f"label must be the name of a node attribute, not {self.label!r}.")

    def _labels(self, graphs: list[PlainGraph]) -> list[str]:
        nodes = [node for graph in graphs for node in graph.attributes]
        for node in nodes:
            # A node with no attributes is plainly unlabelled; one with others suggests a slip.
            if node and self.label is not None and self.label not in node:
                raise ValueError(
                    f"A node has no attribute {self.label!r}, only {sorted(node)}. Name the one "
                    "with its label as WeisfeilerLehman(label=...), or pass label=None."
                )
        return ["" if self.label is None else node.get(self.label, "") for node in nodes]

    def _occurrences(self, rows: Rows) -> Occurrences:
        graphs = [PlainGraph.of(graph) for graph in objects(rows, "WeisfeilerLehman")]
        sizes = np.array([len(graph.attributes) for graph in graphs], dtype=np.intp)
        firsts = np.cumsum(sizes) - sizes
        shifted = [graph.arcs + first for graph, first in zip(graphs, firsts, strict=True)]
        nodes, neighbours = np.concatenate([np.empty((0, 2), np.intp), *shifted]).T
        labels = self._labels(graphs)
        digests = {
            label: hashlib.blake2b(ascii(label).encode(), digest_size=8).digest()
            for label in set(labels)
        }
        rounds = [np.frombuffer(b"".join(map(digests.__getitem__, labels)), np.uint64)]
        for _ in range(self.iterations):
            # A sum of hashes does not depend on the neighbours' order.
            around = np.zeros(len(labels), np.uint64)
            np.add.at(around, nodes, mixed(rounds[-1])[neighbours])
            rounds.append(mixed(rounds[-1] + mixed(around)))
        owners = np.tile(np.repeat(np.arange(len(graphs)), sizes), len(rounds))
        return owners, np.concatenate(rounds), np.ones(len(owners))
