"""`gramian embed`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.bounds import certify
from gramian.cli import inputs
from gramian.cli.output.rows import beside, rows_file, write_csv
from gramian.cli.run import Run
from gramian.data.cells import fold
from gramian.data.columns import parsed
from gramian.data.parsing.dates import seconds_of
from gramian.data.table import Table, find_column
from gramian.data.target import read_target
from gramian.data.words import brief, counted, file_name, flag, listed
from gramian.estimators import KernelFDA, KernelPCA
from gramian.kernels import Kernel
from gramian.kernels.structured.tables import Encoder
from gramian.reports.answer import Answer, Listing, Picture, stated
from gramian.runtime import Floats, Indices
from gramian.stats.components import followed, in_words, method, rank_for

_HELD_OUT, _FEWEST_ROWS = 0.3, 10
_ROWS_IN_GRAM = 300
_SECONDS_A_YEAR = 365.2425 * 86_400


@dataclass(frozen=True)
class _Map:
    """Coordinates for every row. `drawn` are those that may be shown without flattery."""

    method: str
    model: Any
    encoder: Encoder
    encoded: Table
    scores: Floats
    drawn: Indices
    conclusion: str
    data: dict[str, Any]
    assumptions: Sequence[str] = field(default=())


def embed(
    run: Run,
    source: Path,
    target: str | None,
    color: str | None,
    count: int,
    out: Path | None,
    keep: Sequence[str],
    drop: Sequence[str],
    kernel_text: str | None,
) -> Answer:
    kernel, written = inputs.kernel_from(kernel_text), out and rows_file(run, out)
    only_kept = [name for name in keep if fold(name) not in map(fold, (target or "", color or ""))]
    table = inputs.read(run, source, only_kept, drop=drop)
    X = inputs.without(table, target, color, *keep)
    if len(X) < _FEWEST_ROWS:
        raise ValueError(f"A map needs {_FEWEST_ROWS} rows, and the file has {len(X)}.")
    if target:
        found = _discriminants(run, X, table, target, count, kernel)
    else:
        found = _principal_components(run, X, count, kernel)
    if written:
        kept = table.select(find_column(name, table.columns) for name in keep)
        made = {f"component_{index}": values for index, values in enumerate(found.scores.T, 1)}
        with written.open("w", encoding="utf-8") as file:
            write_csv([beside(kept.columns, made)], file)

    meanings = followed(found.encoder, found.encoded, found.scores)
    kinds, shade = inputs.kinds(found.encoder), color or target
    facts = {
        "Read": inputs.what_was_read(source, len(X), kinds),
        "Method": method(found.method, found.model.plan_.rank),
        "Kernel": brief(found.model.kernel_),
        "Saved": str(out) if out else "nothing; --out FILE.csv keeps the coordinates",
    }
    data = {"method": found.method, "rows": len(X), "columns": kinds}
    data |= {"kernel": str(found.model.kernel_), "plan": found.model.plan_, "follows": meanings}
    rows = [(str(index), in_words(columns)) for index, columns in enumerate(meanings, 1)]
    return Answer(
        f"What does {file_name(source)} look like?",
        found.conclusion,
        data | found.data,
        facts,
        [Listing("What the components mean", ("Component", "Follows (rank correlation)"), rows)],
        found.assumptions,
        _pictures(run, found, shade, _colours(table, shade) if shade else None),
    )


def _principal_components(run: Run, X: Table, count: int, kernel: Kernel | None) -> _Map:
    encoder = Encoder.fit(X)
    encoded = encoder.transform(X)
    model = KernelPCA(count, kernel=encoder.kernel_for(kernel), rank=rank_for(len(X)))
    scores = model.set_params(random_state=run.seed, **run.resources).fit_transform(encoded)
    shares = model.explained_variance_ratio_
    conclusion = (
        f"A map of {counted(len(shares), 'component')} shows {shares.sum():.0%} of how these "
        f"{len(X):,} rows differ, as the kernel sees them."
    )
    if shares.sum() < 0.5:
        conclusion += " Most lies elsewhere, so rows that are close on it may still be unlike."
    data = {"explained_variance_ratio": shares}
    return _Map("Kernel PCA", model, encoder, encoded, scores, np.arange(len(X)), conclusion, data)


def _discriminants(
    run: Run, X: Table, table: Table, name: str, count: int, kernel: Kernel | None
) -> _Map:
    declared = inputs.learnable(read_target(table, name))
    if declared.task == "regression":
        raise ValueError(
            f"{declared.name!r} holds numbers, not classes. Use {flag('color', declared.name)} to "
            f"colour the map by it, or add {flag('category', declared.name)}."
        )
    labelled = np.flatnonzero(declared.present)
    order = inputs.sample(run, len(inputs.rows_with(declared, X)), len(X))
    held, known = np.split(order, [int(np.ceil(_HELD_OUT * len(order)))])
    encoder = Encoder.fit(X[labelled[known]])
    encoded = encoder.transform(X)
    model = KernelFDA(kernel=encoder.kernel_for(kernel), rank=rank_for(len(known)))
    model.set_params(random_state=run.seed, **run.resources)
    model.fit(encoded[labelled[known]], declared.values[known])
    certificate = certify(model, encoded[labelled[held]], declared.values[held])
    conclusion = (
        f"The {len(model.classes_):,} classes of {listed([declared.name])} are told apart in "
        f"{1 - certificate.observed:.1%} of held-out rows. {stated(certificate)}"
    )
    scores = model.transform(encoded)
    if scores.shape[1] > count:
        conclusion += f" That takes all {scores.shape[1]} components, and the map has {count}."
    data = {"target": declared.name, "certificate": certificate}
    title = "Kernel discriminant analysis"
    return _Map(
        title,
        model,
        encoder,
        encoded,
        scores[:, :count],
        labelled[held],
        conclusion,
        data,
        certificate.assumptions,
    )


def _colours(table: Table, name: str) -> NDArray[Any]:
    """Floats for a scale, with dates in years, or else the names of classes."""
    table = parsed(table.select([find_column(name, table.columns)]))
    (values,) = table.columns.values()
    if values.dtype.kind == "M":
        return 1970 + seconds_of(values) / _SECONDS_A_YEAR
    shade = read_target(table, name)
    colours = np.full(
        len(table), np.nan if shade.task == "regression" else np.array("(missing)", object)
    )
    colours[shade.present] = shade.values
    return colours if shade.task == "regression" else colours.astype(str)


def _pictures(run: Run, found: _Map, shade: str | None, colours: Any) -> Iterator[Picture]:
    from gramian import plots

    def at(rows: Indices) -> Any:
        return None if colours is None else colours[rows]

    caption = "Each point is a row, and like rows lie close together."
    if len(found.drawn) < len(found.scores):
        caption = (
            "Each point is a held-out row. Training rows would look better apart than they are."
        )
    yield Picture(
        "The map" + (f", coloured by {shade}" if shade else ""),
        caption,
        partial(plots.embedding, found.scores[found.drawn], at(found.drawn)),
        height=5.6 if found.scores.shape[1] > 1 else 3,
        wide=True,
    )
    rows = inputs.sample(run, len(found.scores), _ROWS_IN_GRAM)
    matrix = found.model.kernel_(found.encoded[rows])
    centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()
    yield Picture(
        "How many directions matter",
        f"The variance along kernel PCA's first components, on {len(rows)} rows. After a steep "
        "fall, the rest add little.",
        partial(plots.spectrum, np.linalg.eigvalsh(centred)[-30:] / len(rows)),
    )
    yield Picture(
        "Which rows are alike",
        f"The kernel between {len(rows)} rows, with like rows together. Dark squares are clusters.",
        partial(plots.gram, matrix, at(rows)),
    )
