"""The kernel independence test.

Pairing the rows anew costs a pass over the matrix, so the pairings are chosen to share one. Put
the rows on a circle in random order, and turn Y against X by s places. Then the sum of
K[i, j] L[i + s, j + s] is a circular correlation along each wrapped diagonal, and a Fourier
transform gives it for all n turns. Fewer rows than permutations take several circles, with Y
shuffled afresh on all but the first. The turns form a group, so under independence the observed
pairing has the same standing as any other, and the p-value is exact.

For two series the circle is in the rows' own order, so that a turn keeps the dependence within
each (Chwialkowski and Gretton, "A kernel independence test for random processes", 2014).
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from gramian.compiler.spans import spans
from gramian.data.rows import as_rows
from gramian.runtime import Floats, Indices, Runtime
from gramian.runtime.arguments import whole
from gramian.stats.permutation import MOST_PERMUTATIONS, Centred, PermutationTest, outcome
from gramian.stats.variables import is_sorted

# Diagonals in a band, and rows in a tile of it. Such a tile wastes half its entries.
_BAND = 256
_BAND_BYTES = 2**27
_ENTRIES_PER_JOB = 2**15
# So many standard errors between neighbouring rows and other pairs make a variable a series.
_SERIAL = 2.0


def hsic_test(
    X: Any,
    Y: Any,
    kernel: Any = "rbf",
    kernel_y: Any = None,
    *,
    permutations: int = 999,
    ordered: bool | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    verbose: bool = False,
) -> PermutationTest:
    """Test whether X and Y are independent, from independent pairs of rows or from two series.

    With the diagonals of the Gram matrices K and L set to 0, the statistic is
    [tr(KL) + (1'K1)(1'L1) / ((n - 1)(n - 2)) - 2 (1'KL1) / (n - 2)] / (n (n - 3)).
    Up to n permutations share each pass over the tiles, and neither matrix is stored.

    Args:
        X: Four or more rows, of any kind that the kernel reads, or a raw table. Its words, dates
            and missing values are encoded as by the Auto models.
        Y: As many rows of the other variable.
        kernel: The kernel on X. The default scales each column by its spread. That, like a
            lengthscale of "auto", is taken from each variable alone, which keeps the p-value
            exact. One tuned to make the statistic large does not.
        kernel_y: The kernel on Y; by default `kernel`.
        permutations: Other pairings of the rows. The p-value is at least 1 / (1 + this).
        ordered: Whether the rows are a series. The other pairings are then the n - 1 cyclic shifts,
            and the p-value is approximate. By default they are one if neighbouring rows are alike
            in both X and Y, unless they are sorted by one of those or grouped into a few classes.
        random_state: A seed or a NumPy generator.
        n_jobs: Threads; by default all allowed cores.
        memory_limit: Bytes, or a text such as "500MB".
        verbose: Show a progress bar.

    Examples:
        >>> import numpy as np
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> hsic_test(x, noise).pvalue > 0.05, hsic_test(x, x**2 + noise).pvalue
        (True, 0.001)
    """
    count = 1 + whole("permutations", permutations, 1, MOST_PERMUTATIONS)
    x_rows, y_rows = as_rows(X), as_rows(Y)
    n = x_rows.shape[0]
    if y_rows.shape[0] != n:
        raise ValueError(f"The rows must be paired, but X has {n:,} and Y has {y_rows.shape[0]:,}.")
    if n < 4:
        raise ValueError(f"The test needs at least 4 rows, but there are {n}.")
    runtime = Runtime.from_options(n_jobs, memory_limit, None, verbose)
    runtime.require(512 * n, f"Testing {n:,} pairs of rows")
    rng = np.random.default_rng(random_state)
    with runtime, runtime.progress("Permuting") as report:
        left = Centred(kernel, x_rows, runtime)
        right = Centred(kernel if kernel_y is None else kernel_y, y_rows, runtime)
        if ordered is None:
            ordered = _are_series(left, right) and not (is_sorted(x_rows) or is_sorted(y_rows))
        if ordered:
            count, circles = min(count, n), np.arange(n)[None]
        else:
            circles = rng.permuted(np.tile(np.arange(n), (-(-count // n), 1)), axis=1)
        sums = _sums_by_turn(left, right, circles, report).ravel()
    chosen = np.append(0, 1 + rng.choice(len(sums) - 1, count - 1, replace=False))
    statistics = sums[chosen] / (n * (n - 3))
    test = outcome("HSIC", statistics, left.largest * right.largest, left.kernel, right.kernel)
    return dataclasses.replace(test, ordered=bool(ordered))


def _are_series(*variables: Centred) -> bool:
    """Whether neighbouring rows are alike in both, and in either more so than rows a little apart.

    Among rows that are only grouped into a few classes, that does not fade so soon.
    Centred entries have mean 0, and are uncorrelated if the rows are independent.
    """
    order = np.arange(len(variables[0].shifts))
    lags = range(1, 1 + max(2, round(len(order) ** 0.5 / 2)))
    alike, fading = list[bool](), list[bool]()
    for centred in variables:
        near, *_, far = _diagonals(centred, order, lags) / (centred.largest or 1.0)
        for found, terms in ((alike, near), (fading, near - far)):
            found.append(np.sign(near.sum()) * terms.sum() > _SERIAL * np.linalg.norm(terms) + 1e-9)
    return all(alike) and any(fading)


def _sums_by_turn(
    left: Centred, right: Centred, circles: Indices, report: Callable[[float], None]
) -> Floats:
    """Entry (c, s) sums K * L, with X in the order circles[0] and Y in circles[c], turned by s."""
    n, runtime = circles.shape[1], left.gram.runtime
    width = max(1, min(_BAND, min(_BAND_BYTES, runtime.memory // 4) // (16 * n)))
    spectra = np.zeros((len(circles), n // 2 + 1), complex)
    for band in spans(n // 2, width):
        offsets = range(band.start + 1, band.stop + 1)
        fixed = _diagonals(left, circles[0], offsets)
        # Diagonal d also stands for its mirror image n - d, unless that is d itself.
        fixed[2 * np.array(offsets) < n] *= 2
        for spectrum, circle in zip(spectra, circles, strict=True):
            spectrum += _cross_spectrum(fixed, _diagonals(right, circle, offsets), runtime)
        report(band.stop / (n // 2))
    return np.asarray(irfft(spectra, n))


def _diagonals(centred: Centred, order: Indices, offsets: range) -> Floats:
    """One row for each offset d: the centred entries (order[i], order[(i + d) mod n])."""
    n, width = len(order), len(offsets)
    ahead = order[np.arange(offsets.start, offsets.stop + n - 1) % n]
    gram = centred.gram.take(order, ahead)
    own_shifts, shifts_ahead = centred.shifts[order], centred.shifts[ahead]
    band = np.empty((width, n))

    def fill(rows: slice) -> None:
        cols = slice(rows.start, rows.stop + width - 1)
        windows = np.lib.stride_tricks.sliding_window_view
        part = band[:, rows]
        np.subtract(windows(gram.tile(rows, cols), width, 1).diagonal(), own_shifts[rows], out=part)
        part -= windows(shifts_ahead[cols], part.shape[1])

    gram.runtime.run(fill, spans(n, _BAND))
    return band


def _cross_spectrum(fixed: Floats, turning: Floats, runtime: Runtime) -> NDArray[Any]:
    def product(part: slice) -> list[NDArray[Any]]:
        return [np.einsum("ij,ij->j", rfft(fixed[part]).conj(), rfft(turning[part]))]

    step = max(1, _ENTRIES_PER_JOB // fixed.shape[1])
    return np.asarray(runtime.total(product, spans(len(fixed), step))[0])
