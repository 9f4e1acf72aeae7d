"""Files in the sparse format of SVMlight and LIBSVM."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian.data.origin import Origin, Reading
from gramian.data.readers.delimited import Line
from gramian.data.readers.limits import MAX_DENSE_CELLS, batch_rows, check_width
from gramian.data.table import Table

_SVMLIGHT_LINE = re.compile(r"\s*[+-]?[\d.][\w.+-]*(\s+qid:\d+)?(\s+\d+:[\w.+-]+)*+\s*(#.*)?\s*")
_SVMLIGHT_ASSUMED_WIDTH = 2000


def is_svmlight(head: Sequence[Line]) -> bool:
    data = [text for _, text in head if _has_data(text)][:20]
    labelled = bool(data) and bool(_SVMLIGHT_LINE.fullmatch(data[0]))
    return labelled and any(":" in text and _SVMLIGHT_LINE.fullmatch(text) for text in data)


def _has_data(text: str) -> bool:
    return bool(text.partition("#")[0].strip())


def svmlight_rows(lines: Iterable[Line], reading: Reading, cells: int | None) -> Iterator[Table]:
    """The columns ``label`` and ``f1``, ``f2``, ... by the file's own indices.

    Zeros are left out of the file, so a model's columns beyond its last are zero.
    """
    wanted = {int(name[1:]) for name in reading.columns if re.fullmatch(r"f\d{1,9}", name)}
    data = (line for line in lines if _has_data(line[1]))
    step = batch_rows(cells, len(wanted) or _SVMLIGHT_ASSUMED_WIDTH)
    while batch := list(islice(data, step)):
        features, labels = _load_svmlight(batch)
        first = 0 if (features.indices == 0).any() else 1
        indices = sorted(wanted) or range(first, features.shape[1])
        check_width(len(indices))
        if len(batch) * len(indices) > MAX_DENSE_CELLS:
            raise ValueError(
                f"{len(batch):,} rows of {len(indices):,} columns are over the limit of "
                f"{MAX_DENSE_CELLS:,} cells."
            )
        features.resize(len(batch), max(features.shape[1], max(indices, default=0) + 1))
        dense = features[:, list(indices)].toarray(order="F")
        columns = {f"f{index}": values for index, values in zip(indices, dense.T, strict=True)}
        origin = Origin(reading, np.array([number for number, _ in batch]))
        yield Table({"label": labels} | columns, origin)


def _load_svmlight(batch: Sequence[Line]) -> tuple[Any, NDArray[np.float64]]:
    from sklearn.datasets import load_svmlight_file

    try:
        text = "".join(text for _, text in batch)
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(batch) > 1:
            # The loader names no line, so find it by halves.
            _load_svmlight(batch[: len(batch) // 2])
            _load_svmlight(batch[len(batch) // 2 :])
        raise ValueError(
            f"Line {batch[0][0]} is not svmlight ({error}). Correct it, or use "
            f"--skip-line {batch[0][0]}."
        ) from None
    return features, labels
