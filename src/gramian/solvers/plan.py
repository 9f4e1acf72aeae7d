"""The record of how a fit was computed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """Which solver ran, in what precision, and whether it converged. It prints as a phrase.

    Attributes:
        precision: Of the kernel values, "float32" or "float64". Sums are always in float64.
        iterations: Passes over the data, or pairs of coefficients moved in an SVM.
        rank: The number of landmarks, or None for an exact fit.
        trace_error: The share of the Gram matrix's trace that the landmarks miss.
        cells: The number of cells that were solved exactly, beside the landmarks.
    """

    solver: str
    precision: str = "float64"
    converged: bool = True
    iterations: int = 0
    rank: int | None = None
    trace_error: float | None = None
    cells: int = 0

    def __str__(self) -> str:
        form = "exact" if self.rank is None else f"{self.rank:,} landmarks"
        if self.cells:
            form += f" and {self.cells:,} cells"
        if self.trace_error is not None:
            form += f" (trace error {self.trace_error:.2%})"
        state = "converged" if self.converged else "NOT converged"
        count = f" after {self.iterations:,} iterations" if self.iterations else ""
        return f"{form}, by {self.solver} in {self.precision}, {state}{count}"


def precision(single: bool) -> str:
    return "float32" if single else "float64"
