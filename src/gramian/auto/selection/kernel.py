"""The default kernel of an Auto model, its prior, and how it is learned."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gramian.auto.budget import Budget
from gramian.auto.monotone import columns_of, ramp_terms
from gramian.auto.sample import Sample
from gramian.data.features import MOST_LEVELS, STANDARD
from gramian.data.rows import dense_numbers
from gramian.data.table import Table
from gramian.kernels import RBF, Hamming, Kernel, Laplacian, Mahalanobis, Tfidf
from gramian.kernels.algebra import Product, Sum
from gramian.kernels.structured.counts import prepared_once
from gramian.kernels.structured.tables import Encoder
from gramian.kernels.wrappers import On
from gramian.learning.batches import Neighbourhoods
from gramian.learning.families import KernelFamily
from gramian.learning.objectives import Objective
from gramian.learning.prior import Cause, Prior
from gramian.learning.search import Found, KernelSearch, bytes_needed
from gramian.runtime import Floats, Indices

# More rows settle finer detail, which takes more steps to find and larger minibatches to see.
_ROWS = 256, 1024, 6000, 12_000
_STEPS = 60, 80, 100, 200
_BATCHES = 320, 320, 384, 768
_BATCH_STRIDE, _SMALLEST_BATCH = 64, 128
# A large table is noisy if a pilot search finds a penalty above this share of k(x, x).
_NOISY, _PILOT_STEPS, _NOISY_STEPS, _NOISY_BATCH = 0.2, 12, 96, 448
# From these rows, the whole search takes less time than the fits that follow it.
_AMPLE_ROWS = 150_000
# So many rows are one batch, in float64 unless they have more features than that.
_FEW_ROWS = 384
# With a time limit, a minibatch has at most so many rows if one second is left.
_HURRIED_BATCH = 192
# A kernel with few parameters needs only this many steps for each two.
_STEPS_FOR_PAIR = 20
# The weights and shared lengthscales of texts and vectors start near their best.
_STEPS_FOR_SCALE = 12
# The indicators of classes are not Gaussian. The likelihood still steadies a search that has fewer
# of them than this for each feature, but with more it only misleads.
_FEW_FOR_FEATURE = 60
# The Brier score heeds only the rows near a boundary, and a smaller table has too few of them.
_ROWS_FOR_BRIER = 1000
# The Laplacians' lengthscales, over the typical distance between two rows.
_WIDTHS = 2.0, 0.3
# At this lengthscale a level resembles only itself.
_SAME_LEVEL, _ROWS_FOR_DATE = 0.05, 10
# How far logarithms are expected to move: a term's weight, all the lengthscales of a term, those of
# one column in every term, and one lengthscale by itself.
_WEIGHT, _TERM, _COLUMN, _OWN = 2.0, 2.0, 0.8, 0.8
# How much of the other measurements is expected to be mixed into each.
_MIXING = 0.3
# The matrix grows with the square of the measurements, and so do the rows needed to learn it.
_MOST_MIXED = 100
_OF_TEXT = Tfidf(3, count_unseen=True), Tfidf(count_unseen=True, characters=3)


def learn(sample: Sample, targets: Floats, given: Kernel | None, budget: Budget) -> Found:
    """A kernel and a ridge penalty for the sample. Boolean `targets` are indicators of classes."""
    family, prior = _default(sample, budget) if given is None else _given(sample, given, budget)
    start = family.parameters.kernel
    # In float64, the matrices of strings serve the solvers too.
    budget.enter_context(prepared_once(start, family.rows, budget.runtime, False))
    if (targets == targets[0]).all():
        return Found(start, 1.0, True)
    features = len(sample.encoder.read_by(start))
    two_classes = targets.dtype == bool and targets.shape[1] == 1
    classes = targets[:, 0].astype(np.intp) if two_classes else None
    size = _batch_size(len(sample), features, budget)
    objectives = _objectives(sample, targets, features)
    if "brier" not in objectives:
        targets = targets - targets.mean(axis=0)
        targets /= np.abs(targets).max()
    objective = Objective(targets, objectives, sample.groups, sample.weights)
    single = given is None and max(sample.rows.shape) > _FEW_ROWS
    search = KernelSearch(family, prior, objective, single=single)
    steps = min(
        int(np.interp(len(sample), _ROWS, _STEPS)), _STEPS_FOR_PAIR * (1 + family.size // 2)
    )
    if given is None and not prior.pooled:
        steps = min(steps, _STEPS_FOR_SCALE * family.size)
    if sample.dense and len(sample) < _AMPLE_ROWS and _is_noisy(search, sample, classes):
        steps, size = min(steps, _NOISY_STEPS), min(size, _NOISY_BATCH)
    batches = Neighbourhoods(len(sample), size, sample.rng, classes)
    found = search.run(batches, steps, sample.rng, budget.search_allowance(sample.total))
    if found.steps < steps:
        budget.give_up(f"the search took {found.steps} of its {steps} steps")
    return found


def _is_noisy(search: KernelSearch, sample: Sample, classes: Indices | None) -> bool:
    """By a few steps. Noise hides the fine detail that a long search would settle."""
    batches = Neighbourhoods(len(sample), 2 * _SMALLEST_BATCH, sample.rng, classes)
    kernel, alpha, *_ = search.run(batches, _PILOT_STEPS, sample.rng)
    return bool(alpha > _NOISY * kernel.diag(sample.rows[:_FEW_ROWS]).mean())


def _default(sample: Sample, budget: Budget) -> tuple[KernelFamily, Prior]:
    terms = (
        default_terms(sample.encoder, sample.rows)
        + _shared_dates(sample)
        + ramp_terms(sample.encoder)
    )
    family = KernelFamily(Sum.of(*terms), sample.rows, budget.runtime)
    return family, default_prior(sample.encoder, terms)


def _given(sample: Sample, given: Kernel, budget: Budget) -> tuple[KernelFamily, Prior]:
    start = given.resolve(sample.rows)
    rows = sample.rows.select(f.name for f in sample.encoder.read_by(start)).packed()
    family = KernelFamily(start, rows, budget.runtime)
    return family, Prior.independent(family.size)


def _batch_size(count: int, features: int, budget: Budget) -> int:
    runtime = budget.runtime
    wanted = _FEW_ROWS if count <= _FEW_ROWS else np.interp(count, _ROWS, _BATCHES)
    hurried = min(wanted, _HURRIED_BATCH * budget.seconds_left**0.5)
    usual, size = (
        max(_SMALLEST_BATCH, _BATCH_STRIDE * round(rows / _BATCH_STRIDE))
        for rows in (wanted, hurried)
    )
    if size < min(count, usual):
        budget.give_up(f"minibatches had {size} rows and not {min(count, usual)}")
    while size > _SMALLEST_BATCH and bytes_needed(size, features) > runtime.spare / 2:
        size -= _BATCH_STRIDE
    runtime.require(bytes_needed(min(count, size), features), "Learning the kernel")
    return min(count, size)


def _objectives(sample: Sample, targets: Floats, features: int) -> list[str]:
    classes = targets.dtype == bool
    left_out = "brier" if classes and len(targets) >= _ROWS_FOR_BRIER else "leave_one_out"
    misleading = classes and targets.size >= _FEW_FOR_FEATURE * features
    # The likelihood would also reward recognising groups, which new rows are not in.
    if misleading or sample.groups is not None:
        return [left_out]
    return [left_out, "marginal_likelihood"]


def default_terms(encoder: Encoder, rows: Table) -> list[Kernel]:
    """Three terms on the numbers and categories, and more for what those cannot follow.

    A Gaussian follows what is smooth, in any direction. A wide Laplacian is nearly a sum of one
    function of each column, and a narrow one follows steps that several columns make together.
    """
    coded = [feature for feature in encoder.features if feature.view == "code"]
    codes = [feature.name for feature in coded]
    apart = {name for block in encoder.blocks for name in block}
    apart |= _indicators(encoder)
    smooth = [name for name in encoder.names(STANDARD) if name not in apart]
    numeric = [*encoder.names(["rank"]), *smooth]
    terms = []
    if numeric or codes:
        mixed = [name for name in encoder.names(["scaled"]) if name not in apart]
        terms = [_gaussian(rows, smooth, mixed, codes), *_laplacians(rows, numeric, codes)]
    terms += [Hamming(_SAME_LEVEL).on(f.name) for f in coded if len(f.levels) > MOST_LEVELS]
    terms += [
        RBF(float(np.linalg.norm(_spreads(rows, block))) or 1.0).on(block)
        for block in encoder.blocks
    ]
    texts = encoder.names(["text"])
    terms += [kernel.on(name).resolve(rows) for kernel in _OF_TEXT for name in texts]
    return [1.0 * term for term in (*terms, *encoder.string_kernels(["sequence"]))]


def without_indicators(encoder: Encoder) -> Encoder:
    """Only a linear model reads the indicators of a category that also has codes."""
    return encoder.only({feature.name for feature in encoder.features} - _indicators(encoder))


def _indicators(encoder: Encoder) -> set[str]:
    coded = {feature.source for feature in encoder.features if feature.view == "code"}
    return {f.name for f in encoder.features if f.view == "level" and f.source in coded}


def _shared_dates(sample: Sample) -> list[Kernel]:
    """In a large table, a date that many rows share is a level too, as a holiday is."""
    dates = {column.name for column in sample.encoder.columns if column.kind == "date"}
    dates -= columns_of(sample.encoder.features)
    return [
        1.0 * Hamming(_SAME_LEVEL).on(name)
        for name in sample.encoder.names(["raw"])
        if sample.dense and name in dates
        if MOST_LEVELS < len(np.unique(sample.rows.column(name))) <= len(sample) / _ROWS_FOR_DATE
    ]


def _gaussian(rows: Table, smooth: list[str], mixed: list[str], codes: list[str]) -> Kernel:
    """Only measurements are mixed, not levels or phases."""
    variance = float(np.square(_spreads(rows, smooth)).sum()) + _unlike(rows, codes)
    scale = variance**0.5 / 2 or 1.0
    mixed = mixed if 1 < len(mixed) <= _MOST_MIXED else []
    others = [name for name in smooth if name not in mixed]
    turned = functools.partial(Mahalanobis, np.eye(len(mixed)).tolist())
    return _product((turned, mixed, scale), (RBF, others, scale), (Hamming, codes, scale**2))


def _laplacians(rows: Table, numeric: list[str], codes: list[str]) -> Iterator[Kernel]:
    """Unlike levels are as far apart as their one-hot columns would be, which is 2."""
    typical = float(_spreads(rows, numeric).sum()) + 2 * _unlike(rows, codes) or 1.0
    for width in _WIDTHS:
        yield _product((Laplacian, numeric, width * typical), (Hamming, codes, width * typical / 2))


def _product(*factors: tuple[Any, list[str], float]) -> Kernel:
    """Of kernels on these columns, each with a lengthscale for every column."""
    return Product.of(*(kind([size] * len(on)).on(on) for kind, on, size in factors if on))


def _spreads(rows: Table, names: Sequence[str]) -> Floats:
    return np.asarray(dense_numbers(rows.select(names)).std(axis=0))


def _unlike(rows: Table, codes: list[str]) -> float:
    """In how many of these categories two rows differ, on average."""
    counts = (np.unique(rows.column(name), return_counts=True)[1] for name in codes)
    return float(sum(1 - np.square(own / len(rows)).sum() for own in counts))


def default_prior(encoder: Encoder, terms: Sequence[Kernel]) -> Prior:
    sources = {feature.name: feature.source for feature in encoder.features}
    return Prior([own for place, term in enumerate(terms) for own in _causes(term, place, sources)])


def _causes(term: Kernel, place: int, sources: dict[str, str]) -> Iterator[list[Cause]]:
    """Those of each of the term's moves."""
    yield [Cause(("weight", place), _WEIGHT)]
    scale = Cause(("scale", place), _TERM)
    for factor in term._walk():
        if not isinstance(factor, On) or not (own := factor.get_params()).get("lengthscale"):
            continue
        for entry in range(np.size(own.get("matrix", []))):
            yield [Cause(entry, _MIXING, pool="mixing")]
        if not np.ndim(own["lengthscale"]):
            yield [] if isinstance(factor.kernel, Hamming) else [scale]
            continue
        for feature in map(str, factor.columns):
            column = Cause(sources[feature], _COLUMN, pool="columns")
            yield [scale, column, Cause(feature, _OWN, pool=place)]
