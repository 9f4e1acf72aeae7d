"""Graphs as plain data, read from networkx without importing it."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.runtime import Indices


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
        if not is_graph(graph):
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


def is_graph(item: Any) -> bool:
    return isinstance(item, PlainGraph) or (hasattr(item, "adj") and hasattr(item, "nodes"))
