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
from gramian.plots.models import calibration, certificate, confusion, importance, residuals

__all__ = [
    "calibration",
    "certificate",
    "confusion",
    "distributions",
    "embedding",
    "gram",
    "importance",
    "link",
    "residuals",
    "spectrum",
]
