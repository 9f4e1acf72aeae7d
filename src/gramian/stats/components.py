"""Components of kernel PCA and CCA: when to approximate, what each follows, and their test."""

from __future__ import annotations

import numpy as np
from scipy.stats import rankdata

from gramian.data.encoder import TableEncoder
from gramian.data.features import STANDARD
from gramian.data.table import Table
from gramian.runtime import Floats

_MOST_EXACT_ROWS, _LANDMARKS = 2000, 500
_ROWS_FOR_NAMING, _WEAKEST_NAMED = 5000, 0.2
_PERMUTATIONS = 999


def rank_for(rows: int) -> int | None:
    return None if rows <= _MOST_EXACT_ROWS else _LANDMARKS


def method(name: str, rank: int | None) -> str:
    return f"{name}, " + (f"approximated with {rank:,} landmark rows" if rank else "exact")


def correlations(A: Floats, B: Floats) -> Floats:
    """Of each column of A with each of B. A constant column has 0."""
    centred = [M - M.mean(axis=0) for M in (A, B)]
    left, right = (M / np.maximum(np.linalg.norm(M, axis=0), 1e-300) for M in centred)
    return np.asarray(left.T @ right)


def pairing_pvalue(u: Floats, v: Floats, seed: int) -> float:
    """How often pairing the held-out scores at random correlates them as well."""
    rng, centred = np.random.default_rng(seed), u - u.mean()
    shuffled = np.array([centred @ rng.permutation(v) for _ in range(_PERMUTATIONS)])
    tie = 1e-9 * np.linalg.norm(u) * np.linalg.norm(v)
    return float(1 + (shuffled >= centred @ v - tie).sum()) / (1 + _PERMUTATIONS)


def followed(encoder: TableEncoder, encoded: Table, scores: Floats) -> list[dict[str, float]]:
    """For each component, the three columns or categories with the largest rank correlations."""
    names, rows = encoder.names(STANDARD), slice(None, None, 1 + len(scores) // _ROWS_FOR_NAMING)
    if not names:
        return [{} for _ in scores.T]
    columns = np.column_stack([encoded.columns[name][rows] for name in names])
    return [
        {
            names[index].removesuffix(":scaled"): float(row[index])
            for index in np.argsort(-np.abs(row), kind="stable")[:3]
            if abs(row[index]) >= _WEAKEST_NAMED
        }
        for row in correlations(rankdata(scores[rows], axis=0), rankdata(columns, axis=0))
    ]


def in_words(columns: dict[str, float]) -> str:
    return ", ".join(f"{name} ({value:+.2f})" for name, value in columns.items()) or "no one column"
