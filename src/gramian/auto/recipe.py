"""How an Auto model learns its kernel."""

from __future__ import annotations

import numpy as np

from gramian.auto import budget
from gramian.auto.drift import trend_terms
from gramian.auto.sample import Sample
from gramian.auto.terms import default_prior, default_terms
from gramian.kernels.algebra import Sum
from gramian.kernels.structured.counts import prepared_once
from gramian.learning.batches import Neighbourhoods
from gramian.learning.exponentials import ExponentialSum
from gramian.learning.families import AnyKernel, KernelFamily
from gramian.learning.parameters import Parameters
from gramian.learning.prior import Prior
from gramian.learning.search import Found, KernelSearch, bytes_needed
from gramian.runtime import Floats

# The solver's error is then far below that of the predictions themselves.
RIDGE_TOL = 1e-3
# More rows settle finer detail, which takes more steps to find and larger minibatches to see.
_ROWS = 256, 1024, 6000, 12_000
_STEPS = 60, 80, 100, 200
_BATCHES = 320, 320, 384, 768
_BATCH_STRIDE, _SMALLEST_BATCH = 64, 128
# So many rows are one batch, in float64 unless they have more features than that.
_FEW_ROWS = 384
# With a time limit, a minibatch has at most so many rows if one second is left.
_HURRIED_BATCH = 192
# A kernel with few parameters needs only this many steps for each two.
_STEPS_FOR_PAIR = 20
# The weights and shared lengthscales of texts and vectors start near their best.
_STEPS_FOR_SCALE = 12
# A larger C changes the fit little, and slows its solver.
_LARGEST_BOX = 300.0
# The indicators of classes are not Gaussian. The likelihood still steadies a search that has fewer
# of them than this for each feature, but with more it only misleads.
_FEW_FOR_FEATURE = 60
# The Brier score heeds only the rows near a boundary, and a smaller table has too few of them.
_ROWS_FOR_BRIER = 1000


def learn(sample: Sample, targets: Floats) -> Found:
    """A kernel and a ridge penalty for the sample. Boolean `targets` are indicators of classes."""
    runtime = sample.runtime
    family, prior = _default(sample) if sample.given is None else _given(sample)
    start = family.kernel(np.zeros(family.size))
    if (targets == targets[0]).all():
        return Found(start, 1.0, True)
    features = len(sample.encoder.read_by(start))
    two_classes = targets.dtype == bool and targets.shape[1] == 1
    classes = targets[:, 0].astype(np.intp) if two_classes else None
    size = _batch_size(sample, features)
    batches = Neighbourhoods(len(sample), size, sample.rng, classes, sample.times)
    objectives = _objectives(sample, targets, features)
    if "brier" not in objectives:
        targets = targets - targets.mean(axis=0)
        targets /= np.abs(targets).max()
    search = KernelSearch(
        family, prior, targets, objectives, runtime, None, sample.groups, sample.weights
    )
    steps = min(
        int(np.interp(len(sample), _ROWS, _STEPS)), _STEPS_FOR_PAIR * (1 + family.size // 2)
    )
    if sample.given is None and not prior.pooled:
        steps = min(steps, _STEPS_FOR_SCALE * family.size)
    found = search.run(batches, steps, sample.rng, budget.search_allowance(sample))
    if found.steps < steps:
        sample.given_up.append(f"the search took {found.steps} of its {steps} steps")
    return found


def box(found: Found) -> float:
    """The C at which a support vector machine is about as constrained as the ridge was."""
    return min(1 / found.alpha, _LARGEST_BOX)


def _default(sample: Sample) -> tuple[KernelFamily, Prior]:
    terms = default_terms(sample.encoder, sample.rows) + trend_terms(sample)
    if fixed := [term.fixed for term in terms if term.fixed is not None]:
        # In float64, their matrices serve the solvers too.
        sample.scope.enter_context(
            prepared_once(Sum.of(*fixed), sample.rows, sample.runtime, False)
        )
    single = max(sample.rows.shape) > _FEW_ROWS
    family = ExponentialSum(terms, sample.rows, sample.runtime, single)
    return family, default_prior(sample.encoder, terms)


def _given(sample: Sample) -> tuple[KernelFamily, Prior]:
    assert sample.given is not None
    start = Parameters(sample.given.resolve(sample.rows))
    rows = sample.rows.select(f.name for f in sample.encoder.read_by(start.kernel)).packed()
    sample.scope.enter_context(prepared_once(start.kernel, rows, sample.runtime, False))
    return AnyKernel(start, rows, sample.runtime), Prior.vague(start.size)


def _batch_size(sample: Sample, features: int) -> int:
    runtime, count = sample.runtime, len(sample)
    wanted = _FEW_ROWS if count <= _FEW_ROWS else np.interp(count, _ROWS, _BATCHES)
    hurried = min(wanted, _HURRIED_BATCH * budget.seconds_left(sample) ** 0.5)
    usual, size = (
        max(_SMALLEST_BATCH, _BATCH_STRIDE * round(rows / _BATCH_STRIDE))
        for rows in (wanted, hurried)
    )
    if size < min(count, usual):
        sample.given_up.append(f"minibatches had {size} rows and not {min(count, usual)}")
    while size > _SMALLEST_BATCH and bytes_needed(size, features) > runtime.spare / 2:
        size -= _BATCH_STRIDE
    runtime.require(bytes_needed(min(count, size), features), "Learning the kernel")
    return min(count, size)


def _objectives(sample: Sample, targets: Floats, features: int) -> list[str]:
    classes = targets.dtype == bool
    left_out = "brier" if classes and len(targets) >= _ROWS_FOR_BRIER else "leave_one_out"
    misleading = classes and targets.size >= _FEW_FOR_FEATURE * features
    # The likelihood would also reward recognising groups and moments, which new rows are not in.
    if misleading or sample.groups is not None or sample.times is not None:
        return [left_out]
    return [left_out, "marginal_likelihood"]
