"""Kernels on the features of a table, for those written on the user's own columns."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from gramian.data.encoder import TableEncoder
from gramian.data.features import STANDARD, STRINGS, Feature, View
from gramian.data.table import Table, find_column
from gramian.kernels import (
    RBF,
    Kernel,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
    Subsequence,
    Tfidf,
    WeightedDegree,
)
from gramian.kernels.algebra import Sum
from gramian.kernels.wrappers import On, Warped


class Encoder(TableEncoder):
    """Turns a raw table into features, and a kernel on its columns into one on those features.

    Examples:
        >>> import numpy as np
        >>> from gramian.data.table import Table
        >>> table = Table({"age": np.array([30.0, 41, 52]), "job": np.array(["a", "b", "a"], "O")})
        >>> encoder = Encoder.fit(table)
        >>> encoder.kernel_for()
        RBF(lengthscale='auto').on(['age:scaled', 'job=a'])
        >>> encoder.kernel_for()(encoder.transform(table)).shape
        (3, 3)
    """

    def string_kernels(self, views: Sequence[View] = STRINGS) -> list[Kernel]:
        """Kernels with a unit diagonal for the text and sequence columns."""
        return [
            (WeightedDegree(3) if name in self.aligned else Spectrum(3)).normalized().on(name)
            for name in self.names(views)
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

    def with_levels_of(self, cleaned: Table) -> Self:
        """With a code for each new level of these rows. Other levels keep their features."""
        new, features = self.unseen_levels(cleaned), []
        for feature in self.features:
            if feature.view == "code" and feature.source in new:
                levels = (*feature.levels, *sorted(set(new[feature.source])))
                feature = replace(feature, levels=levels, numbers=np.arange(1.0, len(levels) + 1))
            features.append(feature)
        return replace(self, features=tuple(features))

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
        views: tuple[View, ...] = ("raw", "level", "vector")
        if isinstance(kernel, Spectrum | WeightedDegree | Subsequence | Tfidf):
            views = STRINGS
        elif isinstance(kernel, Linear | Polynomial | Sigmoid) or (
            getattr(kernel, "lengthscale", None) == "auto"
        ):
            views = STANDARD
        own: dict[str, list[str]] = {}
        for feature in (feature for feature in self.features if feature.view in views):
            own.setdefault(feature.source, []).append(feature.name)
        # A column that was asked for is passed on, so that the kernel can take or refuse it.
        passed = {feature.name for feature in self.features} if chosen else set()
        names = [found for name in scope for found in own.get(name, [name] * (name in passed))]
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
