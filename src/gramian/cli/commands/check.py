"""`gramian check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gramian.cli import inputs
from gramian.cli.run import Run
from gramian.data.words import brief, counted, file_name
from gramian.kernels.structured.tables import Encoder
from gramian.learning import diagnose
from gramian.reports.answer import Answer, Picture
from gramian.runtime import Floats, Runtime
from gramian.stats import check_psd

_MOST_ROWS, _ROWS_IN_GRAM = 1000, 300
_SHARE = 0.95
_SCALES = {
    "fine": "This is a valid, well-scaled kernel on these rows.",
    "identity": "This kernel is valid on these rows, but too narrow for them.",
    "constant": "This kernel is valid on these rows, but too wide for them.",
}


def check(run: Run, text: str, source: Path, drop: Sequence[str]) -> Answer:
    given = inputs.kernel_from(text)
    table = inputs.without(inputs.read(run, source, drop=drop))
    with run.status("Checking"):
        encoder = Encoder.fit(table)
        encoded = encoder.transform(table)
        kernel = encoder.kernel_for(given).resolve(encoded)
        definite = check_psd(kernel, encoded, random_state=run.seed)
        # Similarities are cosines, which only a kernel has.
        diagnosis = diagnose(kernel, encoded) if definite else None
        matrix = kernel(encoded[inputs.sample(run, len(table), _MOST_ROWS)])
        eigenvalues = np.sort(Runtime().eigh(matrix.copy())[0])[::-1]
    totals = np.cumsum(np.maximum(eigenvalues, 0))
    directions = int(np.searchsorted(totals, _SHARE * totals[-1])) + 1
    facts = {
        "Read": inputs.what_was_read(source, len(table), inputs.kinds(encoder)),
        "Kernel": brief(kernel),
        "Definiteness": str(definite).replace("witness v", "witness v, which --json gives,"),
        "Spectrum": f"{_SHARE:.0%} of the positive eigenvalues' sum lies in "
        f"{counted(directions, 'direction')} of {len(matrix):,}.",
    }
    if diagnosis:
        conclusion = f"{_SCALES[diagnosis.verdict]} {diagnosis}"
    else:
        conclusion = (
            "This is not a valid kernel on these rows. Its Gram matrix has the negative eigenvalue "
            f"{definite.min_eigenvalue:.3g}, so a fit may have no single best solution."
        )
    witness = () if definite.witness is None else definite.witness
    data = {
        "rows": len(table),
        "columns": inputs.kinds(encoder),
        "kernel": str(kernel),
        "psd": kernel.psd,
        "is_psd": definite.is_psd,
        "min_eigenvalue": definite.min_eigenvalue,
        "witness": {row + 1: weight for row, weight in enumerate(witness) if weight} or None,
        "bandwidth": diagnosis,
        "directions": directions,
        "eigenvalues": eigenvalues,
    }
    question = f"Is {brief(given)} a good kernel for {file_name(source)}?"
    return Answer(question, conclusion, data, facts, pictures=_pictures(matrix, eigenvalues))


def _pictures(matrix: Floats, eigenvalues: Floats) -> Iterator[Picture]:
    from gramian import plots

    yield Picture(
        "The spectrum",
        "A valid kernel has no negative eigenvalue. A flat line means too narrow a kernel, and a "
        "cliff after the first too wide a one.",
        partial(plots.spectrum, eigenvalues),
    )
    part = matrix[:_ROWS_IN_GRAM, :_ROWS_IN_GRAM]
    yield Picture(
        "The Gram matrix",
        f"The kernel between {len(part)} rows, with like rows together. A well-scaled one shows "
        "blocks, and a narrow one only its diagonal.",
        partial(plots.gram, part),
    )
