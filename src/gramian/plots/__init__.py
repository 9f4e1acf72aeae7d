"""The pictures of the reports, as Matplotlib functions.

Each draws on `ax`, or on a new figure, and returns the axes. Labels and column names are drawn as
they are spelled: a dollar sign does not start a formula.

Examples:
    >>> from matplotlib.figure import Figure
    >>> from gramian import plots
    >>> ax = plots.confusion(["a", "b", "b"], ["a", "b", "a"], ax=Figure().subplots())
    >>> ax.get_xlabel()
    'Predicted'
"""

from gramian.plots.data import distributions, embedding, gram, link, spectrum
from gramian.plots.error_bars import coverage, intervals
from gramian.plots.explanations import effect, effects, explanation
from gramian.plots.models import calibration, certificate, confusion, importance, residuals
from gramian.plots.rankings import actual_and_expected, gain, precision_recall

__all__ = [
    "actual_and_expected",
    "calibration",
    "certificate",
    "confusion",
    "coverage",
    "distributions",
    "effect",
    "effects",
    "embedding",
    "explanation",
    "gain",
    "gram",
    "importance",
    "intervals",
    "link",
    "precision_recall",
    "residuals",
    "spectrum",
]
