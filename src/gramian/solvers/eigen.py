"""The leading eigenpairs of a symmetric matrix, mostly without forming it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian.gram import Gram
from gramian.gram.dense import remembering
from gramian.runtime import Floats, Runtime
from gramian.solvers.conjugate import Operator, orthonormal, share_done
from gramian.solvers.pivoting import Indefinite, pivoted_cholesky

_DENSE_SIZE = 600
_DEFAULT_ITERATIONS = 200
# The search space is cut back to two blocks when it would exceed this many.
_BLOCKS = 8
# The default residual of an eigenpair relative to its value, and the noise in a product relative
# to the norm of the matrix; for float64 and for float32 tiles.
_TOLERANCE = {False: 1e-9, True: 1e-5}
_NOISE = {False: 1e-13, True: 3e-7}


class Eigenpairs(NamedTuple):
    """Eigenvalues in descending order, with their vectors as columns.

    Attributes:
        lowest: The smallest eigenvalue, or a value above it if the matrix was not formed.
    """

    values: Floats
    vectors: Floats
    converged: bool
    iterations: int
    lowest: float
    single: bool = False


def is_dense(size: int, count: int, runtime: Runtime) -> bool:
    """Whether the whole matrix is formed and decomposed."""
    return 12 * count > size or (size <= _DENSE_SIZE and 32 * size**2 <= runtime.spare)


def bytes_needed(size: int, count: int, runtime: Runtime) -> int:
    return 32 * size * (size if is_dense(size, count, runtime) else _BLOCKS * _block(count))


def _block(count: int) -> int:
    return count + max(6, count // 4)


def leading_eigenpairs(
    gram: Gram,
    count: int,
    *,
    centred: bool = False,
    rng: np.random.Generator | None = None,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Eigenpairs:
    """Those of a symmetric Gram, or of it with the mean of the features removed."""
    size, runtime = gram.shape[0], gram.runtime
    count = min(count, size)
    needed = bytes_needed(size, count, runtime)
    runtime.require(
        needed, f"Finding {count:,} eigenvectors of {size:,} rows", ", or ask for fewer"
    )

    def centre(vectors: Floats) -> Floats:
        return vectors - vectors.mean(0) if centred else vectors

    with runtime:
        if is_dense(size, count, runtime):
            return of_matrix(centre(centre(gram.in_double().block()).T), count, runtime)
        tiles = remembering(gram, runtime.spare - needed)
        norm, single = float(np.abs(gram.diag()).sum()), gram.arrays.single
        spectrum = of_operator(
            lambda vectors: centre(tiles.matmul(centre(vectors))),
            size,
            count,
            runtime,
            norm=norm,
            single=single,
            start=_approximate_vectors(gram, _block(count), centred),
            rng=rng,
            tol=tol,
            max_iterations=max_iterations,
        )
    if single and not resolved_in_single(spectrum, norm, tol):
        return leading_eigenpairs(
            gram.in_double(),
            count,
            centred=centred,
            rng=rng,
            tol=tol,
            max_iterations=max_iterations,
        )
    return spectrum


def _approximate_vectors(gram: Gram, count: int, centred: bool) -> Floats | None:
    """Those of a thin factor, which costs about one product with the matrix and saves several."""
    width = min(_BLOCKS * 2 * count, gram.shape[0] // 40)
    if width < 2 * count:
        return None
    try:
        features = pivoted_cholesky(gram.in_double(), width, np.random.default_rng(0)).features
    except Indefinite:
        return None
    features -= features.mean(0) * centred
    return features @ gram.runtime.eigh(features.T @ features)[1][:, :count]


def resolved_in_single(spectrum: Eigenpairs, norm: float, tol: float | None) -> bool:
    """Whether float32 rounding is small beside every eigenvalue found."""
    return bool(_NOISE[True] * norm <= (tol or 1e-3) * spectrum.values[-1])


def of_matrix(matrix: Floats, count: int, runtime: Runtime) -> Eigenpairs:
    values, vectors = runtime.eigh(matrix)
    return Eigenpairs(values[:count], vectors[:, :count].copy(), True, 0, float(values[-1]))


def of_operator(
    apply: Operator,
    size: int,
    count: int,
    runtime: Runtime,
    *,
    norm: float,
    single: bool = False,
    start: Floats | None = None,
    rng: np.random.Generator | None = None,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Eigenpairs:
    """Block Lanczos with thick restarts. `norm` bounds the matrix, and so its rounding."""
    block, tol = _block(count), tol or _TOLERANCE[single]
    fresh: Floats = (rng or np.random.default_rng(0)).standard_normal((size, block))
    if start is not None:
        # A little of the random block stays, so that no direction is absent from the search.
        guess = orthonormal(start)
        fresh[:, : guess.shape[1]] *= 1e-3 / np.sqrt(size)
        fresh[:, : guess.shape[1]] += guess
    fresh = orthonormal(fresh)
    space = images = np.empty((size, 0))
    projected, lowest = np.empty((0, 0)), np.inf
    report: Callable[[float], None]
    with runtime.progress("Finding components") as report:
        for iteration in range(1, (max_iterations or _DEFAULT_ITERATIONS) + 1):  # noqa: B007
            applied = apply(fresh)
            border = space.T @ applied
            projected = np.block([[projected, border], [border.T, fresh.T @ applied]])
            space, images = np.hstack([space, fresh]), np.hstack([images, applied])
            values, axes = runtime.eigh(projected)
            lowest = min(lowest, values[-1])
            vectors = space @ axes[:, :block]
            residuals = images @ axes[:, :block] - vectors * values[:block]
            # What lies within the space is rounding, which further steps cannot remove.
            residuals -= space @ (space.T @ residuals)
            allowed = tol * np.abs(values[:count]) + _NOISE[single] * norm / 10 + 1e-300
            excess = float((np.linalg.norm(residuals[:, :count], axis=0) / allowed).max())
            report(share_done(excess * tol, tol))
            if excess <= 1:
                break
            fresh = orthonormal(residuals)
            fresh = orthonormal(fresh - space @ (space.T @ fresh))
            if space.shape[1] + block > min(_BLOCKS * block, size):
                kept = axes[:, : 2 * block]
                space, images, projected = space @ kept, images @ kept, np.diag(values[: 2 * block])
    leading = vectors[:, :count].copy()
    return Eigenpairs(values[:count], leading, excess <= 1, iteration, float(lowest), single)
