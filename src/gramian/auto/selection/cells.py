"""Large tables: whether cells suit them, and how fine a fit validation asks for.

The kernel is learned and judged among all the rows: what is local shows only at their density.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from gramian.auto.budget import Budget
from gramian.auto.selection.landmarks import Form
from gramian.data.features import STRINGS
from gramian.fitting.cells import CELL_ROWS, RANK, bytes_needed
from gramian.kernels.structured.tables import Encoder

if TYPE_CHECKING:
    from gramian.auto.selection.select import Candidate, Task

# With fewer, an exact fit takes little longer than the trials and the last fit in cells.
FEWEST_ROWS = 20_000
# About what those take for a row, and the usual number of terms that have cells.
_ROW_SECONDS, _TERMS = 2e-4, 4
# The rows of the trials that show whether the finer form gains.
_PILOT_ROWS = 16_000
# The shares of the error that are worth the finer form's time, and an exact fit's.
_WORTH_FINER, _WORTH_EXACT = 0.015, 0.03
# Beyond these rows the finer form takes minutes, and must gain more.
_QUICK_ROWS = 100_000

_BROAD = Form(RANK, "no cells", 1)
_LOCAL = Form(RANK, "cells", CELL_ROWS)
_FINE = Form(4 * RANK, "cells", 4 * CELL_ROWS)


def suit(encoder: Encoder, rows: int, outputs: int, budget: Budget) -> bool:
    """Strings have no columns to cut along, and a term's few landmarks would not do for them."""
    needed = bytes_needed((rows, len(encoder.features)), _TERMS, outputs, CELL_ROWS, RANK)
    return (
        rows >= FEWEST_ROWS
        and not encoder.names(STRINGS)
        and needed <= budget.runtime.spare
        and rows * _ROW_SECONDS <= budget.seconds_left
    )


def chosen(task: Task) -> Candidate:
    """Landmarks alone, cells, larger cells, an exact fit: each if the one before it gained."""
    kind, found, budget = type(task.first.estimator), task.first.found, task.budget

    def judged(form: Form) -> Candidate:
        return task.judged(task.candidate(kind, found, form))

    broad = judged(_BROAD)
    if budget.skips("the trial of cells") or not task.beats(local := judged(_LOCAL), broad):
        return broad
    needed = bytes_needed(task.sample.rows.shape, _TERMS, 1, 4 * CELL_ROWS, 4 * RANK)
    afforded = needed <= budget.runtime.spare and budget.solve_seconds > 12 * local.trial.seconds
    worth = _WORTH_FINER * math.sqrt(max(1, task.sample.total / _QUICK_ROWS))
    if not afforded or task.gain(local, broad) < worth:
        return local
    folds = task.folds
    task.folds = folds._replace(pairs=[(seen[:_PILOT_ROWS], new) for seen, new in folds.pairs])
    gain, task.folds = task.gain(judged(_FINE), judged(_LOCAL)), folds
    if gain < worth:
        return local
    best = min(local, judged(_FINE), key=lambda candidate: candidate.loss)
    fullest = task.options.form
    if (
        fullest.rank is None
        and task.gain(best, local) > _WORTH_EXACT
        and budget.seconds_left == math.inf
    ):
        best.estimator.set_params(rank=None, cells=None)
        return replace(best, form=fullest)
    return best
