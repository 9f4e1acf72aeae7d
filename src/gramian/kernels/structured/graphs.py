"""Kernels on labelled graphs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.data.hashing import mixed, text_hashes
from gramian.data.plain_graph import PlainGraph
from gramian.data.rows import Rows, objects
from gramian.kernels.structured.counts import CountKernel, Occurrences
from gramian.runtime import Indices
from gramian.runtime.arguments import whole

MAX_ITERATIONS = 100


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

    def _items(self, rows: Rows) -> tuple[list[Any], Indices]:
        graphs = [PlainGraph.of(graph) for graph in objects(rows, "WeisfeilerLehman")]
        sizes = np.array([len(graph.attributes) for graph in graphs], dtype=np.intp)
        return graphs, sizes * (1 + self.iterations)

    def _occurrences(self, graphs: list[Any]) -> Occurrences:
        sizes = np.array([len(graph.attributes) for graph in graphs], dtype=np.intp)
        firsts = np.cumsum(sizes) - sizes
        shifted = [graph.arcs + first for graph, first in zip(graphs, firsts, strict=True)]
        nodes, neighbours = np.concatenate([np.empty((0, 2), np.intp), *shifted]).T
        labels = self._labels(graphs)
        rounds = [text_hashes(labels)]
        for _ in range(self.iterations):
            # A sum of hashes does not depend on the neighbours' order.
            around = np.zeros(len(labels), np.uint64)
            np.add.at(around, nodes, mixed(rounds[-1])[neighbours])
            rounds.append(mixed(rounds[-1] + mixed(around)))
        owners = np.tile(np.repeat(np.arange(len(graphs)), sizes), len(rounds))
        return owners, np.concatenate(rounds), np.ones(len(owners))
