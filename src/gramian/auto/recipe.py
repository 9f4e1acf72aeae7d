"""The kernel that an Auto model starts from, and how it is learned."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gramian.auto.encoding import STANDARD, Encoder
from gramian.auto.sample import Sample
from gramian.data.features import MOST_LEVELS
from gramian.data.table import Table
from gramian.kernels import RBF, Kernel, Laplacian, Mahalanobis
from gramian.kernels.algebra import Product, Sum
from gramian.kernels.wrappers import On
from gramian.learning.parameters import Parameters
from gramian.learning.prior import Factor, Prior
from gramian.learning.search import Found, KernelSearch, bytes_needed
from gramian.runtime import Floats

# The solver's error is then far below that of the predictions themselves.
RIDGE_TOL = 1e-3
# More rows settle finer detail, which takes more steps to find and larger batches to see.
_ROWS = 256, 1024, 6000, 12_000
_STEPS = 60, 100, 100, 200
_BATCHES = 512, 512, 512, 768
_SMALLEST_BATCH = 128
# A kernel with few parameters needs only this many steps for each two.
_STEPS_FOR_PAIR = 25
# A larger C changes the fit little, and slows its solver.
_LARGEST_BOX = 300.0
# The indicators of classes are not Gaussian. The likelihood still steadies a search that has fewer
# of them than this for each feature, but with more it only misleads.
_FEW_FOR_FEATURE = 60
# The Brier score heeds only the rows near a boundary, and a smaller table has too few of them.
_ROWS_FOR_BRIER = 1000
# Codes are whole numbers, so at this lengthscale a level resembles only itself.
_SAME_LEVEL = Laplacian(0.05)
# How far logarithms are expected to move: a term's weight, all the lengthscales of a term, those of
# one column in every term, and one lengthscale by itself.
_WEIGHT, _TERM, _COLUMN, _OWN = 2.0, 2.0, 0.8, 0.8
# How much of the other measurements is expected to be mixed into each.
_MIXING = 0.3
# The matrix grows with the square of the measurements, and so do the rows needed to learn it.
_MOST_MIXED = 100


def learn(sample: Sample, targets: Floats) -> Found:
    """A kernel and a ridge penalty for the sample. Boolean `targets` are indicators of classes."""
    encoder, given, rows, groups = sample.encoder, sample.given, sample.rows, sample.groups
    runtime = sample.runtime
    if given is None:
        start, prior = _default(encoder, rows)
    else:
        start = Parameters(given.resolve(rows))
        prior = Prior.vague(start.size)
    if (targets == targets[0]).all():
        return Found(start.kernel, 1.0, True)
    affordable = int((runtime.spare / 2 / bytes_needed(1)) ** 0.5)
    steps, size = (int(np.interp(len(rows), _ROWS, plan)) for plan in (_STEPS, _BATCHES))
    size = min(len(rows), size, max(affordable, _SMALLEST_BATCH))
    runtime.require(bytes_needed(size), "Learning the kernel")
    features = encoder.read_by(start.kernel)
    objectives = _objectives(targets, len(features), groups is not None)
    if "brier" not in objectives:
        targets = targets - targets.mean(axis=0)
        targets /= np.abs(targets).max()
    single = given is None and size < len(rows)
    rows = rows.select(feature.name for feature in features).packed()
    search = KernelSearch(start, prior, rows, targets, objectives, runtime, None, groups, single)
    steps = min(steps, _STEPS_FOR_PAIR * (1 + start.size // 2))
    return search.run(size, steps, sample.rng)


def box(found: Found) -> float:
    """The C at which a support vector machine is about as constrained as the ridge was."""
    return min(1 / found.alpha, _LARGEST_BOX)


def _objectives(targets: Floats, features: int, grouped: bool) -> list[str]:
    classes = targets.dtype == bool
    left_out = "brier" if classes and len(targets) >= _ROWS_FOR_BRIER else "leave_one_out"
    misleading = classes and targets.size >= _FEW_FOR_FEATURE * features
    # The likelihood would also reward recognising groups, which new rows will not be in.
    return [left_out] if misleading or grouped else [left_out, "marginal_likelihood"]


def _default(encoder: Encoder, rows: Table) -> tuple[Parameters, Prior]:
    """Three kernels on the numbers, and a term for each column that has none.

    A Gaussian follows what is smooth, in any direction. A wide Laplacian is nearly a sum of one
    function of each column, and a narrow one follows steps that several columns make together.
    """
    many = [f.name for f in encoder.features if f.view == "code" and len(f.levels) > MOST_LEVELS]
    terms = [_SAME_LEVEL.on(name) for name in many] + encoder.string_kernels()
    if numeric := encoder.names(("rank", *STANDARD)):
        rough = float(_spreads(rows, numeric).sum()) or 1.0
        steps = [Laplacian([width * rough] * len(numeric)).on(numeric) for width in (2, 0.3)]
        terms = [_gaussian(encoder, rows), *steps, *terms]
    kernel = Sum.of(*terms)
    single_lengthscales = [
        name for name, value in kernel.get_params().items() if np.isscalar(value)
    ]
    start = Parameters(kernel, single_lengthscales)
    sources = {feature.name: feature.source for feature in encoder.features}
    terms = list(start.kernel._parts) if isinstance(start.kernel, Sum) else []
    factors = [own for place, term in enumerate(terms) for own in _factors(term, place, sources)]
    return start, Prior(factors)


def _gaussian(encoder: Encoder, rows: Table) -> Kernel:
    """On the standardised features. Only measurements are mixed, not levels or phases."""
    smooth, mixed = encoder.names(STANDARD), encoder.names(["scaled"])
    scale = float(np.linalg.norm(_spreads(rows, smooth))) / 2 or 1.0
    parts = []
    if 1 < len(mixed) <= _MOST_MIXED:
        parts.append(Mahalanobis(np.eye(len(mixed)).tolist(), [scale] * len(mixed)).on(mixed))
        smooth = [name for name in smooth if name not in mixed]
    if smooth:
        parts.append(RBF([scale] * len(smooth)).on(smooth))
    return Product.of(*parts)


def _spreads(rows: Table, names: list[str]) -> Floats:
    return np.array([rows.columns[name].std() for name in names])


def _factors(term: Kernel, place: int, sources: dict[str, str]) -> Iterator[list[Factor]]:
    """Those of each free parameter of a weighted term, in the order of its parameters."""
    yield [Factor(("weight", place), _WEIGHT)]
    for node in term._walk():
        if not isinstance(node, On):
            continue
        values = node.kernel.get_params()
        for entry in range(np.size(values.get("matrix", ()))):
            yield [Factor(entry, _MIXING, pool="mixing")]
        if isinstance(values.get("lengthscale"), tuple):
            for feature in map(str, node.columns):
                yield [
                    Factor(("scale", place), _TERM),
                    Factor(sources[feature], _COLUMN, pool="columns"),
                    Factor(feature, _OWN, pool=place),
                ]
