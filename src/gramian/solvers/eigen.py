"""The leading eigenpairs of a symmetric matrix, mostly without forming it.

It is block Lanczos with thick restarts (Wu and Simon, 2000). A low-rank approximation of the matrix
gives the first block, and preconditions later ones as in Davidson's method (1975).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian.compiler.spans import spans
from gramian.gram import Gram
from gramian.gram.dense import remembering
from gramian.runtime import Floats, Runtime
from gramian.solvers.conjugate import Operator, orthonormal, share_done
from gramian.solvers.pivoting import Indefinite, pivoted_cholesky
from gramian.solvers.ridge.system import DEFAULTS, Limits

_DENSE_SIZE = 600
_DEFAULT_ITERATIONS = 200
# The search space is cut back to two blocks when it would exceed this many.
_BLOCKS = 8
# An approximation helps while relative residuals are below the first, and shrink by the second.
_CLOSE, _PROGRESS = 0.06, 0.2
# The default residual of an eigenpair relative to its value, and the noise in a product relative
# to the norm of the matrix; for float64 and for float32 tiles.
_TOLERANCE = {False: 1e-9, True: 1e-5}
_NOISE = {False: 1e-13, True: 3e-7}


class Eigenpairs(NamedTuple):
    """Eigenvalues in descending order, with their vectors as columns.

    Attributes:
        lowest: The smallest eigenvalue, or a value above it if the matrix was not formed.
        means: Those of the rows of a Gram that was centred.
    """

    values: Floats
    vectors: Floats
    converged: bool
    iterations: int
    lowest: float
    single: bool = False
    means: Floats | None = None


class _Approximation(NamedTuple):
    """A thin factor F whose F @ F.T is close to the matrix, and the eigenpairs of F.T @ F."""

    factor: Floats
    values: Floats
    axes: Floats

    def vectors(self, count: int) -> Floats:
        return self.factor @ self.axes[:, :count]

    def corrections(self, residuals: Floats, values: Floats, known: int) -> Floats:
        """Davidson's (value - F @ F.T)^-1 @ residual, up to scale, beyond `known` directions."""
        axes, gaps = self.axes[:, known:], values - self.values[known:, None]
        parts = axes.T @ (self.factor.T @ residuals) / np.maximum(gaps, 0.1 * abs(values) + 1e-300)
        return residuals + self.factor @ (axes @ parts)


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
    limits: Limits = DEFAULTS,
) -> Eigenpairs:
    """Those of a symmetric Gram, or of it with the mean of the features removed."""
    size, runtime = gram.shape[0], gram.runtime
    count = min(count, size)
    needed = bytes_needed(size, count, runtime)
    runtime.require(
        needed, f"Finding {count:,} eigenvectors of {size:,} rows", ", or ask for fewer"
    )

    means: list[Floats] = []

    def apply(vectors: Floats) -> Floats:
        if not centred:
            return tiles.matmul(vectors)
        vectors = vectors - vectors.mean(0)
        if means:
            images = tiles.matmul(vectors)
        else:  # One more column costs far less than one more pass.
            images = tiles.matmul(np.column_stack([np.full(size, 1 / size), vectors]))
            means.append(images[:, 0].copy())
            images = images[:, 1:]
        images -= images.mean(0)
        return images

    with runtime:
        if is_dense(size, count, runtime):
            return _of_whole(gram.in_double().block(), count, centred, runtime)
        tiles = remembering(gram, runtime.spare - needed)
        norm, single = float(np.abs(gram.diag()).sum()), gram.arrays.single
        spectrum = of_operator(
            apply,
            size,
            count,
            runtime,
            norm=norm,
            single=single,
            approximation=_approximation(gram, _block(count), centred),
            rng=rng,
            limits=limits,
        )
    # Float32 rounding must be small beside every eigenvalue found.
    if single and not _NOISE[True] * norm <= (limits.tol or 1e-3) * spectrum.values[-1]:
        return leading_eigenpairs(gram.in_double(), count, centred=centred, rng=rng, limits=limits)
    return spectrum._replace(means=means[0] if centred else None)


def _of_whole(matrix: Floats, count: int, centred: bool, runtime: Runtime) -> Eigenpairs:
    if not centred:
        return of_matrix(matrix, count, runtime)
    means = matrix.mean(0)
    matrix -= means
    matrix -= matrix.mean(1, keepdims=True)
    return of_matrix(matrix, count, runtime)._replace(means=means)


def _approximation(gram: Gram, count: int, centred: bool) -> _Approximation | None:
    """It costs less than one product with the matrix, and saves several."""
    width = min(_BLOCKS * 2 * count, gram.shape[0] // 40)
    if width < 2 * count:
        return None
    try:
        features = pivoted_cholesky(gram.in_double(), width, np.random.default_rng(0)).features
    except Indefinite:
        return None
    features -= features.mean(0) * centred
    (products,) = gram.runtime.total(
        lambda rows: [features[rows].T @ features[rows]], spans(len(features), 2048)
    )
    return _Approximation(features, *gram.runtime.eigh(products))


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
    approximation: _Approximation | None = None,
    rng: np.random.Generator | None = None,
    limits: Limits = DEFAULTS,
) -> Eigenpairs:
    """`norm` bounds the matrix, and so its rounding."""
    block, tol = _block(count), limits.tol or _TOLERANCE[single]
    fresh: Floats = (rng or np.random.default_rng(0)).standard_normal((size, block))
    if approximation is not None:
        # A little of the random block stays, so that no direction is absent from the search.
        guess = orthonormal(approximation.vectors(block))
        fresh[:, : guess.shape[1]] *= 1e-3 / np.sqrt(size)
        fresh[:, : guess.shape[1]] += guess
    fresh = orthonormal(fresh)
    space = images = np.empty((size, 0))
    projected, lowest, excess = np.empty((0, 0)), np.inf, np.inf
    report: Callable[[float], None]
    with runtime.progress("Finding components") as report:
        for iteration in range(1, (limits.max_iterations or _DEFAULT_ITERATIONS) + 1):  # noqa: B007
            applied = apply(fresh)
            border = space.T @ applied
            projected = np.block([[projected, border], [border.T, fresh.T @ applied]])
            space, images = np.hstack([space, fresh]), np.hstack([images, applied])
            values, axes = runtime.eigh(projected)
            lowest = min(lowest, values[-1])
            vectors = space @ axes[:, :block]
            residuals: Floats = images @ axes[:, :block] - vectors * values[:block]
            # What lies within the space is rounding, which further steps cannot remove.
            residuals -= space @ (space.T @ residuals)
            allowed = tol * np.abs(values[:count]) + _NOISE[single] * norm / 10 + 1e-300
            errors = np.linalg.norm(residuals[:, :count], axis=0)
            excesses = errors / allowed
            excess, before = float(excesses.max()), excess
            report(share_done(excess * tol, tol))
            if excess <= 1:
                break
            # Where eigenvalues crowd, the approximation is poor, and plain steps of a block win.
            if (errors > _CLOSE * abs(values[:count])).any() or excess > _PROGRESS * before:
                approximation = None
            if approximation is not None:
                live = np.flatnonzero(excesses > 0.5)
                residuals = approximation.corrections(residuals[:, live], values[live], block)
                residuals -= space @ (space.T @ residuals)
            fresh = orthonormal(residuals)
            fresh = orthonormal(fresh - space @ (space.T @ fresh))
            if space.shape[1] + block > min(_BLOCKS * block, size):
                kept = axes[:, : 2 * block]
                space, images, projected = space @ kept, images @ kept, np.diag(values[: 2 * block])
    leading = vectors[:, :count].copy()
    return Eigenpairs(values[:count], leading, excess <= 1, iteration, float(lowest), single)
