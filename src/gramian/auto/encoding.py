"""A raw table as the numbers and strings that kernels read, and kernels for those."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gramian.data.columns import Column, describe_columns, find_column, read_columns
from gramian.data.features import Feature, View, features_of
from gramian.data.rows import as_rows, with_names
from gramian.data.table import Table
from gramian.kernels import (
    RBF,
    Kernel,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
    Subsequence,
    WeightedDegree,
)
from gramian.kernels.algebra import Sum
from gramian.kernels.wrappers import On, Warped

_OTHER_NUMBERS: tuple[View, ...] = ("missing", "cycle", "level", "share")
STANDARD: tuple[View, ...] = ("scaled", *_OTHER_NUMBERS)
STRINGS: tuple[View, ...] = ("text", "sequence")


def as_table(data: Any) -> Table:
    """A frame, an array or a list of strings as a table. Unnamed columns become x0, x1, ..."""
    rows = as_rows(data)
    if isinstance(rows, Table):
        return rows
    return with_names(rows, [f"x{index}" for index in range((*rows.shape, 1)[1])])


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the training rows showed about each column. No target is involved.

    A number `age` becomes `age` (its own units, gaps filled with the median), `age:scaled`,
    `age:rank` and, if it had gaps, `age:missing`. A date also gets its phases in the year, week and
    day. A category becomes `job=clerk`, `job=cook`, ... Text and sequences stay strings.

    Examples:
        >>> import numpy as np
        >>> table = Table({"age": np.array([30.0, 41, 52]), "job": np.array(["a", "b", "a"], "O")})
        >>> encoder = Encoder.fit(table)
        >>> encoder.kernel_for()
        RBF(lengthscale='auto').on(['age:scaled', 'job=a'])
        >>> encoder.kernel_for()(encoder.transform(table)).shape
        (3, 3)

    Attributes:
        aligned: The sequence columns whose strings all have one length.
    """

    columns: tuple[Column, ...] = ()
    features: tuple[Feature, ...] = ()
    aligned: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: Table) -> Encoder:
        """A new encoder for tables like this one."""
        columns = describe_columns(table)
        cleaned = read_columns(table, columns).columns
        features: dict[str, Feature] = {}
        for column in (column for column in columns if column.used):
            for feature in features_of(column, cleaned[column.name]):
                name = feature.name
                while name in features or (name != column.name and name in cleaned):
                    name += "'"
                features[name] = dataclasses.replace(feature, name=name)
        if not features:
            raise ValueError(
                "No column can be used: each is constant or only identifies its row. Add columns "
                "that describe the rows."
            )
        aligned = tuple(
            feature.name
            for feature in features.values()
            if feature.view == "sequence" and len(set(map(len, cleaned[feature.source])) - {0}) == 1
        )
        return cls(columns, tuple(features.values()), aligned)

    def transform(self, table: Table) -> Table:
        """The features of these rows. Columns are found by name, and extra ones are ignored."""
        return self.encode(read_columns(table, self.columns))

    def encode(self, cleaned: Table) -> Table:
        """The features of rows that `read_columns` has cleaned."""
        return Table({f.name: f(cleaned.columns[f.source]) for f in self.features})

    def unseen_levels(self, table: Table) -> dict[str, list[str]]:
        """For each category, the cells of these rows that no training row had."""
        unseen = {}
        for column in (column for column in self.columns if column.kind == "category"):
            known = {None}.union(*(f.levels for f in self.features if f.source == column.name))
            cells = read_columns(table, [column]).columns[column.name].tolist()
            if strangers := [cell for cell in cells if cell not in known]:
                unseen[column.name] = strangers
        return unseen

    def names(self, views: Iterable[View]) -> list[str]:
        """The features with one of these views."""
        return [feature.name for feature in self.features if feature.view in views]

    def string_kernels(self) -> list[Kernel]:
        """Kernels with a unit diagonal for the text and sequence columns."""
        return [
            (WeightedDegree(3) if name in self.aligned else Spectrum(3)).normalized().on(name)
            for name in self.names(STRINGS)
        ]

    def kernel_for(self, kernel: Kernel | None = None) -> Kernel:
        """A kernel on the output of `transform`, for one written on the user's columns.

        The default is an `RBF` on the scaled numbers and the categories, plus a string kernel for
        each column of strings. A given kernel reads scaled numbers where its lengthscale is "auto"
        or it is an inner product. Elsewhere its parameters are in the columns' own units.
        """
        if kernel is not None:
            translated = self._translated(kernel, [column.name for column in self.columns], False)
            if not any(isinstance(node, On) for node in kernel._walk()):
                self._warn_of_unread(translated)
            return translated
        numeric = self.names(STANDARD)
        return Sum.of(*([RBF().on(numeric)] if numeric else []), *self.string_kernels())

    def read_by(self, kernel: Kernel) -> list[Feature]:
        """The features that a kernel from `kernel_for` reads."""
        names = {key for node in kernel._walk() if isinstance(node, On) for key in node.columns}
        return [feature for feature in self.features if feature.name in names]

    def _warn_of_unread(self, kernel: Kernel) -> None:
        read = {feature.source for feature in self.read_by(kernel)}
        if unread := [c for c in self.columns if c.used and c.name not in read]:
            listed = ", ".join(f"{column.name!r} ({column.kind})" for column in unread[:8])
            warnings.warn(
                f"The kernel cannot read {listed}, and leaves that out. Add a term for it, or name "
                "the columns with .on([...]).",
                stacklevel=3,
            )

    def _translated(self, kernel: Kernel, scope: Sequence[str], chosen: bool) -> Kernel:
        if isinstance(kernel, On):
            named = [self._find(key, scope) for key in kernel.columns]
            return self._translated(kernel.kernel, named, True)
        if kernel._parts and not isinstance(kernel, Warped):
            return kernel._with_parts([self._translated(k, scope, chosen) for k in kernel._parts])
        views: tuple[View, ...] = ("raw", "level")
        if isinstance(kernel, Spectrum | WeightedDegree | Subsequence):
            views = STRINGS
        elif isinstance(kernel, Linear | Polynomial | Sigmoid) or (
            getattr(kernel, "lengthscale", None) == "auto"
        ):
            views = STANDARD
        names = []
        for name in scope:
            own = [feature for feature in self.features if feature.source == name]
            found = [feature.name for feature in own if feature.view in views]
            # A column that was asked for is passed on, so that the kernel can take or refuse it.
            names += found or ([f.name for f in self.features if f.name == name] if chosen else [])
        if not names:
            kinds = {column.name: column.kind for column in self.columns}
            listed = ", ".join(f"{name!r} ({kinds[name]})" for name in scope[:8])
            raise ValueError(f"{kernel} cannot read {listed}. Choose its columns with .on([...]).")
        return kernel.on(names)

    def _find(self, key: str | int, scope: Sequence[str]) -> str:
        if isinstance(key, str):
            is_feature = any(feature.name == key for feature in self.features)
            return key if is_feature else find_column(key, scope)
        if not -len(scope) <= key < len(scope):
            raise ValueError(f".on() asks for column {key}, but there are {len(scope)} columns.")
        return scope[key]
