"""The simpler model that a learned kernel has to beat.

Where the signal is weak, or is linear, what a search finds beyond that model is noise.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from gramian.auto import monotone
from gramian.auto.budget import Budget
from gramian.auto.forecasting.forecast import clock_of, trend
from gramian.auto.sample import Sample
from gramian.auto.selection.validation import Folds, trial
from gramian.data.features import STANDARD, STRINGS
from gramian.estimators import KernelRidgeCV
from gramian.kernels import Kernel, Linear, Tfidf
from gramian.kernels.algebra import Scaled, Sum
from gramian.learning.search import Found
from gramian.runtime import Floats, Indices

Kind = Literal["linear", "words only", "more words"]
SENTENCES: dict[Kind, str] = {
    "linear": "A linear model, since the learned kernel did no better in validation.",
    "words only": "Text is read by its words alone, since its characters added nothing in "
    "validation.",
    "more words": "The words of text got more weight beside its characters after validation.",
}
# The kernel was learned from the very rows that validate it. That flatters its log likelihood by
# about this much.
OPTIMISM = 3.0
# Its fit takes the square of the features.
_MOST_FEATURES = 512
# A kernel gains more from further rows than a linear model does, so a trial on a smaller share of
# them would misjudge it.
_LEAST_SHARE_SEEN, _FEWEST_ROWS = 0.25, 10
# About so many rows of a minibatch are scored.
_SCORED_ROWS, _MOST_OVERRATED = 160, 16.0
# Characters with less than this of the words' weight are not worth their time.
_LEAST_RATIO = 0.1
# A rank repeats its scaled number if their correlation is above this.
_STRAIGHT = 0.99
_PENALTIES = np.geomspace(1e-2, 1e5, 22).tolist()


class Rival(NamedTuple):
    """A simpler kernel with its penalty."""

    found: Found
    kind: Kind


def rival(
    sample: Sample,
    found: Found,
    targets: Floats,
    folds: Folds,
    settings: dict[str, Any],
    budget: Budget,
) -> Rival | None:
    """None if there is no time or no fair way to judge one."""
    seen = folds.pairs[0][0]
    if budget.skips("the trial of a simpler model"):
        return None
    if len(seen) < max(_FEWEST_ROWS, _LEAST_SHARE_SEEN * sample.total):
        return None
    if sample.encoder.names(STRINGS):
        return _more_words(sample, found)
    return _linear(sample, targets, seen, settings)


def _more_words(sample: Sample, found: Found) -> Rival | None:
    """Few texts of a minibatch share a rare word, so the search overrates characters beside words.

    It does so the more, the more minibatches the table holds.
    """
    if not (texts := set(sample.encoder.names(["text"]))):
        return None
    words, characters, others = [], [], []
    for term in found.kernel._parts:
        assert isinstance(term, Scaled)
        if any(isinstance(node, Tfidf) and not node.characters for node in term._walk()):
            words.append(term)
        elif texts.isdisjoint(feature.name for feature in sample.encoder.read_by(term)):
            others.append(term)
        else:
            characters.append(term)
    factor = min(sample.total / _SCORED_ROWS, _MOST_OVERRATED)
    ratio = sum(term.weight for term in characters) / sum(term.weight for term in words)
    if factor <= 1 or ratio < _LEAST_RATIO * factor:
        return Rival(found._replace(kernel=Sum.of(*others, *words)), "words only")
    # The texts keep their total weight.
    gain = (1 + ratio) / (1 + ratio / factor)
    terms = [Scaled(term.weight * gain, term.kernel) for term in words]
    terms += [Scaled(term.weight * gain / factor, term.kernel) for term in characters]
    return Rival(found._replace(kernel=Sum.of(*others, *terms)), "more words")


def linear_kernel(sample: Sample) -> Kernel | None:
    """`Linear` on every feature, unless there are none or too many.

    A number enters both scaled and as a rank, which lets its effect bend. The time does not, since
    those two level off where a forecast has to go on.
    """
    clock = clock_of(sample)
    clock = None if clock in monotone.columns_of(sample.encoder.features) else clock
    trends = [trend(clock, sample.rows.column(clock))] if clock else []
    timing = {f.source for f in sample.encoder.features if f.name == clock}
    bent = {f.name for f in sample.encoder.features if f.source in timing and f.view != "cycle"}
    unused = bent | _straight_ranks(sample)
    names = [
        name for name in sample.encoder.names(("rank", "ramp", *STANDARD)) if name not in unused
    ]
    if not 0 < len(names) + len(trends) <= _MOST_FEATURES:
        return None
    return Sum.of(*([Linear().on(names)] if names else []), *trends)


def _linear(
    sample: Sample, targets: Floats, seen: Indices, settings: dict[str, Any]
) -> Rival | None:
    """With the ridge penalty of least leave-one-out error."""
    if (kernel := linear_kernel(sample)) is None:
        return None
    weights = sample.counts_of(seen)
    # A weight above 1 would count as copies of its row, of which only one is left out.
    unit = float(weights.max())
    ridge = KernelRidgeCV([penalty / unit for penalty in _PENALTIES], kernel=kernel, **settings)
    fitted = trial(ridge, sample.rows[seen], targets[seen].astype(np.float64), weights / unit)
    return Rival(Found(kernel, fitted.alpha_ * unit, True), "linear")


def _straight_ranks(sample: Sample) -> set[str]:
    """Those of evenly spread numbers. The pair would get large weights that cancel in the training
    range, but not beyond it, where the rank stops and the scaled number goes on.
    """
    features, column = sample.encoder.features, sample.rows.column
    scaled = {f.source: f.name for f in features if f.view == "scaled"}
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            f.name
            for f in features
            if f.view == "rank"
            and np.corrcoef(column(f.name), column(scaled[f.source]))[0, 1] > _STRAIGHT
        }
