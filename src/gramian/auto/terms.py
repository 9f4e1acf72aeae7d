"""The terms of the default kernel, and the prior on their parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gramian.auto.encoding import Encoder
from gramian.data.features import MOST_LEVELS, STANDARD
from gramian.data.rows import dense_numbers
from gramian.data.table import Table
from gramian.kernels import RBF, Hamming, Laplacian, Mahalanobis, Tfidf
from gramian.learning.exponentials import Decay, Summand
from gramian.learning.prior import Cause, Prior
from gramian.runtime import Floats

# The Laplacians' lengthscales, over the typical distance between two rows.
_WIDTHS = 2.0, 0.3
# At this lengthscale a level resembles only itself.
_SAME_LEVEL = 0.05
# How far logarithms are expected to move: a term's weight, all the lengthscales of a term, those of
# one column in every term, and one lengthscale by itself.
_WEIGHT, _TERM, _COLUMN, _OWN = 2.0, 2.0, 0.8, 0.8
# How much of the other measurements is expected to be mixed into each.
_MIXING = 0.3
# The matrix grows with the square of the measurements, and so do the rows needed to learn it.
_MOST_MIXED = 100
_OF_TEXT = Tfidf(3, count_unseen=True), Tfidf(count_unseen=True, characters=3)


def default_terms(encoder: Encoder, rows: Table) -> list[Summand]:
    """Three terms on the numbers and categories, and more for what those cannot follow.

    A Gaussian follows what is smooth, in any direction. A wide Laplacian is nearly a sum of one
    function of each column, and a narrow one follows steps that several columns make together.
    """
    coded = [feature for feature in encoder.features if feature.view == "code"]
    sources, codes = {feature.source for feature in coded}, [feature.name for feature in coded]
    apart = {name for block in encoder.blocks for name in block}
    apart |= {f.name for f in encoder.features if f.view == "level" and f.source in sources}
    smooth = [name for name in encoder.names(STANDARD) if name not in apart]
    numeric = [*encoder.names(["rank"]), *smooth]
    terms = []
    if numeric or codes:
        mixed = [name for name in encoder.names(["scaled"]) if name not in apart]
        terms = [_gaussian(rows, smooth, mixed, codes), *_laplacians(rows, numeric, codes)]
    terms += [
        Summand([Decay(Hamming, [feature.name], _SAME_LEVEL, tied=True)])
        for feature in coded
        if len(feature.levels) > MOST_LEVELS
    ]
    terms += [
        Summand([Decay(RBF, block, float(np.linalg.norm(_spreads(rows, block))) or 1.0, tied=True)])
        for block in encoder.blocks
    ]
    texts = encoder.names(["text"])
    fixed = [kernel.on(name).resolve(rows) for kernel in _OF_TEXT for name in texts]
    fixed += encoder.string_kernels(["sequence"])
    return terms + [Summand(fixed=kernel) for kernel in fixed]


def _gaussian(rows: Table, smooth: list[str], mixed: list[str], codes: list[str]) -> Summand:
    """Only measurements are mixed, not levels or phases."""
    variance = float(np.square(_spreads(rows, smooth)).sum()) + _unlike(rows, codes)
    scale = variance**0.5 / 2 or 1.0
    mixed = mixed if 1 < len(mixed) <= _MOST_MIXED else []
    others = [name for name in smooth if name not in mixed]
    return _product((Mahalanobis, mixed, scale), (RBF, others, scale), (Hamming, codes, scale**2))


def _laplacians(rows: Table, numeric: list[str], codes: list[str]) -> Iterator[Summand]:
    """Unlike levels are as far apart as their one-hot columns would be, which is 2."""
    typical = float(_spreads(rows, numeric).sum()) + 2 * _unlike(rows, codes) or 1.0
    for width in _WIDTHS:
        yield _product((Laplacian, numeric, width * typical), (Hamming, codes, width * typical / 2))


def _product(*factors: tuple[type, list[str], float]) -> Summand:
    return Summand([Decay(*factor) for factor in factors if factor[1]])


def _spreads(rows: Table, names: Sequence[str]) -> Floats:
    return np.asarray(dense_numbers(rows.select(names)).std(axis=0))


def _unlike(rows: Table, codes: list[str]) -> float:
    """In how many of these categories two rows differ, on average."""
    counts = (np.unique(rows.column(name), return_counts=True)[1] for name in codes)
    return float(sum(1 - np.square(own / len(rows)).sum() for own in counts))


def default_prior(encoder: Encoder, terms: Sequence[Summand]) -> Prior:
    sources = {feature.name: feature.source for feature in encoder.features}
    return Prior([own for place, term in enumerate(terms) for own in _causes(term, place, sources)])


def _causes(term: Summand, place: int, sources: dict[str, str]) -> Iterator[list[Cause]]:
    """Those of each of the term's moves."""
    yield [Cause(("weight", place), _WEIGHT)]
    scale = Cause(("scale", place), _TERM)
    for distance in term.distances:
        for entry in range(distance.entries):
            yield [Cause(entry, _MIXING, pool="mixing")]
        if distance.tied:
            yield [] if distance.kind is Hamming else [scale]
            continue
        for feature in distance.columns:
            column = Cause(sources[feature], _COLUMN, pool="columns")
            yield [scale, column, Cause(feature, _OWN, pool=place)]
