"""`learn_kernel`: fit a kernel's weights and parameters to the targets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian.compiler.spans import spans
from gramian.data.cautions import warn
from gramian.data.rows import as_rows
from gramian.data.target import guess_task
from gramian.kernels import Kernel
from gramian.kernels.notation.spec import as_kernel
from gramian.kernels.structured.counts import prepared_once
from gramian.learning.alignment import align
from gramian.learning.batches import Neighbourhoods
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import Objective
from gramian.learning.prior import Prior
from gramian.learning.search import KernelSearch, bytes_needed
from gramian.runtime import Floats, Runtime
from gramian.runtime.arguments import positive, whole

ObjectiveName = Literal["leave_one_out", "marginal_likelihood", "alignment"]
_OBJECTIVES = ("leave_one_out", "marginal_likelihood", "alignment")

_FULL_BATCH, _BATCH, _STEPS = 1000, 512, 200
_MOST_ROWS = 50_000
# Whole numbers with up to so many values may well be classes.
_MOST_AMBIGUOUS = 32


@overload
def learn_kernel(
    kernel: Any,
    X: Any,
    y: Any,
    objective: ObjectiveName = ...,
    *,
    return_alpha: Literal[True],
    **options: Any,
) -> tuple[Kernel, float]: ...
@overload
def learn_kernel(
    kernel: Any, X: Any, y: Any, objective: ObjectiveName = ..., **options: Any
) -> Kernel: ...
def learn_kernel(  # type: ignore[misc]
    kernel: Any,
    X: Any,
    y: Any,
    objective: ObjectiveName = "leave_one_out",
    *,
    fixed: Iterable[str] = (),
    alpha: float | None = None,
    return_alpha: bool = False,
    task: Literal["classification", "regression"] | None = None,
    batch_size: int | None = None,
    steps: int = _STEPS,
    random_state: Any = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    device: Any = None,
    verbose: bool = False,
) -> Kernel | tuple[Kernel, float]:
    """The kernel with its weights, lengthscales and other parameters fitted to y.

    With A = K + alpha I and an intercept, the objectives are:

    - "leave_one_out": the squared error of ridge regression on each row when it is left out,
      sum_i ((inv(A) y)_i / inv(A)_ii)^2.
    - "marginal_likelihood": the density of y under a Gaussian process with covariance s A, for
      the best s. Prefer it for forecasts, and for few rows.
    - "alignment": <K, y y'> / |K| for centred K. It learns only the weights of a sum, exactly,
      and may set some to 0.

    Args:
        kernel: The start, or its text. Give a list of lengthscales to learn one for each column.
            Terms of a sum that have no weight get one. A parameter keeps its sign, and 0 stays 0,
            except in the matrix of `Mahalanobis`.
        X: Rows of any kind that the kernel reads.
        y: Numbers, in one or more columns, or class labels.
        objective: One of the three above.
        fixed: Parameters to leave alone, named as in `kernel.get_params()`. A name without its
            number, such as "period", holds all of that kind.
        alpha: The ridge penalty to learn the kernel for. By default it is learned too.
        return_alpha: Whether to return the kernel and the penalty as a pair.
        task: By default words, booleans and two different numbers are classes, and so are up to
            ten whole numbers that occur five times each on average.
        batch_size: Rows in one minibatch. By default all of up to 1,000 rows (L-BFGS), and else
            512 (Adam), of which three quarters are neighbours.
        steps: The most steps to take.
        random_state: The seed of the minibatches.
        n_jobs: As for the estimators, like `memory_limit`, `device` and `verbose`.

    Examples:
        >>> from gramian.kernels import RBF
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> used, ignored = learn_kernel(RBF([1, 1]), X, np.sin(2 * X[:, 0])).lengthscale
        >>> ignored > 100 * used
        True
    """
    if objective not in _OBJECTIVES:
        raise ValueError(f"objective must be one of {_OBJECTIVES}, not {objective!r}.")
    runtime = Runtime.from_options(n_jobs, memory_limit, device, verbose)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    rows, steps = as_rows(X), whole("steps", steps, 1, 10**6)
    count = rows.shape[0]
    targets = _targets(y, count, task)
    if batch_size is None:
        batch_size = _FULL_BATCH if count <= _FULL_BATCH else _BATCH
    size = min(count, whole("batch_size", batch_size, 8, 10_000))
    if count > _MOST_ROWS:
        sample = np.sort(rng.choice(count, _MOST_ROWS, replace=False))
        rows, targets, count = rows[sample], targets[sample], _MOST_ROWS
    family = KernelFamily(as_kernel(kernel).resolve(rows), rows, runtime, fixed)

    with runtime:
        if objective == "alignment":
            if return_alpha or alpha is not None:
                raise ValueError('"alignment" has no alpha. KernelRidgeCV can choose one after it.')
            order = rng.permutation(count)
            batches = [order[part] for part in spans(count - count % size, size)[:steps]]
            return align(family.parameters, rows, targets, batches, runtime)
        job = f"Learning from batches of {size:,}"
        runtime.require(bytes_needed(size), job, " or lower batch_size")
        alpha = None if alpha is None else positive("alpha", alpha)
        prior = Prior.over(family.parameters)
        search = KernelSearch(family, prior, Objective(targets, [objective]), alpha)
        with prepared_once(family.parameters.kernel, rows, runtime, False):
            found = search.run(Neighbourhoods(count, size, rng), steps, rng)
    if not found.settled:
        message = f"The kernel was still improving after {steps} steps. Raise steps."
        warn(message, ConvergenceWarning)
    return (found.kernel, found.alpha) if return_alpha else found.kernel


def _targets(y: Any, count: int, task: str | None) -> Floats:
    """Centred columns: standardised numbers, or one indicator for each class."""
    if task not in (None, "classification", "regression"):
        raise ValueError(f'task must be "classification" or "regression", not {task!r}.')
    values = np.asarray(y)
    if values.ndim not in (1, 2) or len(values) != count:
        raise ValueError(f"X has {count:,} rows, but y has shape {values.shape}.")
    if count < 3:
        raise ValueError(f"Learning a kernel takes at least 3 rows, but there are {count}.")
    values = values.reshape(count, -1)
    if values.dtype == object:
        if any(value is None or value != value for value in values.flat):
            raise ValueError("y has missing values. Drop the rows that have no target.")
        values = np.array(values.tolist())
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("y contains NaN or infinity. Drop the rows that have no target.")
    labels, codes = np.unique(values, return_inverse=True)
    if task is None and values.shape[1] == 1:
        task = guess_task(values[:, 0])
        numbered = values.dtype.kind in "iu" and len(labels) <= min(_MOST_AMBIGUOUS, count / 5)
        if numbered and task == "regression":
            warn(
                f"y has {len(labels)} different whole numbers, which are taken for numbers. Pass "
                'task="classification" if they are classes, or task="regression" to silence this.'
            )
    if values.shape[1] == 1 and task == "classification":
        targets = (codes.reshape(count, 1) == np.arange(len(labels))).astype(np.float64)
    else:
        targets = values.astype(np.float64)
        targets /= np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
    if not np.ptp(targets, axis=0).any():
        raise ValueError("y is the same in every row, so there is nothing to learn from.")
    return np.asarray(targets - targets.mean(axis=0))
