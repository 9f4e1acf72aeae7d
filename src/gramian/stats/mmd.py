"""The kernel two-sample test."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.compiler.spans import spans
from gramian.data.rows import as_rows, concatenate
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import whole
from gramian.stats.permutation import MOST_PERMUTATIONS, Centred, PermutationTest, outcome

# Splits that meet a tile in one matrix product. A multiple of 8, as they are stored in bits.
_SPLITS_AT_ONCE = 128


def mmd_test(
    X: Any,
    Z: Any,
    kernel: Any = "rbf",
    *,
    permutations: int = 999,
    random_state: Any = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    verbose: bool = False,
) -> PermutationTest:
    """Test whether two samples of independent rows come from one distribution.

    The statistic estimates the squared distance between the samples' kernel mean embeddings:
    mean k(x, x') + mean k(z, z') - 2 mean k(x, z), over pairs of distinct rows. Each tile of the
    pooled Gram matrix serves every permutation, and the matrix is never stored.

    Args:
        X: Two or more rows, of any kind that the kernel reads, or a raw table. Its words, dates
            and missing values are encoded as by the Auto models.
        Z: The other sample. Columns of data frames are matched by name.
        kernel: The default scales each column by its spread. That, like a lengthscale of "auto",
            is taken from the pooled rows, which keeps the p-value exact. One tuned to make the
            statistic large does not.
        permutations: Random splits of the pooled rows. The p-value is at least 1 / (1 + this).
        random_state: A seed or a NumPy generator.
        n_jobs: Threads; by default all allowed cores.
        memory_limit: Bytes, or a text such as "500MB".
        verbose: Show a progress bar.

    Examples:
        >>> import numpy as np
        >>> X, Z = np.random.default_rng(0).normal(size=(2, 200, 3))
        >>> mmd_test(X, Z).pvalue > 0.05, mmd_test(X, 1.5 * Z).pvalue
        (True, 0.001)
    """
    count = 1 + whole("permutations", permutations, 1, MOST_PERMUTATIONS)
    samples = as_rows(X), as_rows(Z)
    n, m = (sample.shape[0] for sample in samples)
    if min(n, m) < 2:
        raise ValueError(f"Each sample needs at least 2 rows, but X has {n} and Z has {m}.")
    runtime = Runtime.from_options(n_jobs, memory_limit, None, verbose)
    runtime.require(
        (n + m) * (count / 8 + 2 * _SPLITS_AT_ONCE),
        f"Permuting {n + m:,} rows {permutations:,} times",
        ", or use fewer permutations",
    )
    # Either sample gives the same sum. The smaller one's has fewer terms to round.
    members = (np.arange(n + m) < n) == (n <= m)
    with runtime, runtime.progress("Permuting") as report:
        centred = Centred(kernel, concatenate(samples), runtime)
        splits = _random_splits(members, count, np.random.default_rng(random_state))
        within = np.zeros(count)
        done = iter(np.linspace(0, 1, len(centred.lower_tiles) + 1)[1:])

        def sum_within(place: tuple[slice, slice]) -> Floats:
            tile = centred.lower_tile(*place)
            sums = []
            for bits in splits:
                left, right = (np.unpackbits(bits[part], axis=1).astype(float) for part in place)
                sums.append(np.einsum("ij,ij->j", left, tile @ right))
            return np.concatenate(sums)[:count]

        def add(_: object, sums: Floats) -> None:
            within[:] += sums
            report(next(done))

        runtime.run(sum_within, centred.lower_tiles, add)
    # Centred rows sum to 0, so the sums within X, within Z and across are S, S and -S.
    weight = 1 / (n * (n - 1)) + 1 / (m * (m - 1)) + 2 / (n * m)
    return outcome("MMD^2", 2 * weight * within, centred.largest, centred.kernel)


def _random_splits(
    members: NDArray[np.bool_], count: int, rng: np.random.Generator
) -> list[NDArray[np.uint8]]:
    """Blocks with one bit for each row and split. The first split is the observed one."""
    blocks = []
    for batch in spans(count, _SPLITS_AT_ONCE):
        shuffled = rng.permuted(np.tile(members, (batch.stop - batch.start, 1)), axis=1)
        if batch.start == 0:
            shuffled[0] = members
        blocks.append(np.ascontiguousarray(np.packbits(shuffled, axis=0).T))
    return blocks
