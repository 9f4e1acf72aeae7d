"""How one type is described in the schema, and turned into its fields and back."""

from __future__ import annotations

import functools
import importlib
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gramian.files.schema.steps import Fields, Step, is_fitted

FORMAT = 3


@dataclass(frozen=True)
class Record:
    """A type that is built by calling its class with every field.

    Attributes:
        home: Where the class is now: below `gramian`, unless it starts with `sklearn`. It is
            imported only if a file needs it.
        fields: Their names. `name:attribute` is a field that the class calls by another name.
        steps: What changed in each format. Those that lead to one format run in their order.
        since: The first format that had the type.
        formerly: Its name in older formats, if that was another.
    """

    home: str
    fields: str
    steps: Sequence[Step] = ()
    since: int = 1
    formerly: str | None = None

    @property
    def path(self) -> str:
        return self.home if self.home.startswith("sklearn.") else f"gramian.{self.home}"

    @functools.cached_property
    def kind(self) -> Any:
        module, _, name = self.path.rpartition(".")
        return getattr(importlib.import_module(module), name)

    def migrated(self, fields: Fields, written_in: int) -> Fields:
        if written_in < self.since:
            raise ValueError(f"it holds a type that format {written_in} does not have.")
        for step in sorted(self.steps, key=lambda step: step.to):
            if written_in < step.to:
                fields = step.apply(fields)
        return fields

    def fields_of(self, value: Any) -> Fields:
        return {name: getattr(value, own) for name, own in _attributes(self.fields).items()}

    def build(self, fields: Fields) -> Any:
        names = _attributes(self.fields)
        self._refuse("cannot have", fields.keys() - names.keys())
        self._refuse("lacks", names.keys() - fields.keys())
        return self.kind(**{own: fields[name] for name, own in names.items()})

    def _refuse(self, fault: str, names: Iterable[str]) -> None:
        if names := sorted(names):
            raise ValueError(
                f"{self.kind.__name__} {fault} the attribute {reprlib.repr(names[0])}."
            )


class Retired(Record):
    """A type that only older formats have. Its holder's step gets its fields, as a dict."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        super().__init__("", "", steps)

    def build(self, fields: Fields) -> Any:
        return fields


@dataclass(frozen=True)
class Estimator(Record):
    """`fields` are its arguments. Those that an older file lacks keep their defaults.

    Attributes:
        fitted: The fields that it has once it is fitted. One that ends in `?` may be absent.
    """

    fitted: str = ""

    def migrated(self, fields: Fields, written_in: int) -> Fields:
        known = set(fields)
        fields = super().migrated(fields, written_in)
        if not is_fitted(fields):
            added = _attributes(self.fitted).keys() - known
            fields = {name: value for name, value in fields.items() if name not in added}
        if written_in == 1:
            # That format kept whatever else had been set on an estimator among its fields.
            others = [name for name in fields if name not in self._names]
            fields["attached"] = {name: fields.pop(name) for name in others}
        return fields

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return _attributes(f"{self.fields} {self.fitted}")

    def fields_of(self, value: Any) -> Fields:
        fields = {
            name: getattr(value, own) for name, own in self._names.items() if hasattr(value, own)
        }
        if "device" in fields:  # A model fitted on a card must open on a machine that has none.
            fields["device"] = None
        listed = set(self._names.values())
        fields["attached"] = {
            name: attached
            for name, attached in vars(value).items()
            if name not in listed and (not name.startswith("_") or name == "_sklearn_output_config")
        }
        if routing := getattr(value, "_metadata_request", None):
            methods = (name for name in dir(routing) if hasattr(getattr(routing, name), "requests"))
            fields["requests"] = {name: dict(getattr(routing, name).requests) for name in methods}
        return fields

    def build(self, fields: Fields) -> Any:
        estimator = self.kind()
        attached, requests = fields.pop("attached", {}), fields.pop("requests", {})
        self._refuse("cannot have", fields.keys() - self._names.keys())
        self._refuse(
            "cannot have", (n for n in attached if not n.isidentifier() or hasattr(self.kind, n))
        )
        if is_fitted(fields):
            needed = (name for name in self.fitted.split() if not name.endswith("?"))
            self._refuse("lacks", _attributes(" ".join(needed)).keys() - fields.keys())
        for name, value in [*attached.items(), *((self._names[n], v) for n, v in fields.items())]:
            setattr(estimator, name, value)
        if requests:
            estimator._metadata_request = routing = estimator.get_metadata_routing()
            for method, aliases in requests.items():
                for parameter, alias in aliases.items():
                    getattr(routing, method).add_request(param=parameter, alias=alias)
        return estimator


class Chain(Record):
    """A `Pipeline`, without its folder of cached steps: a fit would unpickle what is in there."""

    def fields_of(self, value: Any) -> Fields:
        return super().fields_of(value) | {"memory": None}

    def build(self, fields: Fields) -> Any:
        return super().build(fields | {"memory": None})


class Searching(Estimator):
    """A splitter or a scorer of scikit-learn is code, so a file holds only its description."""

    def fields_of(self, value: Any) -> Fields:
        fields = super().fields_of(value)
        if not isinstance(value.cv, numbers.Integral | list | tuple | str | None):
            fields["cv"] = _described(value.cv)
        scoring = value.scoring
        if callable(scoring) or (
            isinstance(scoring, dict) and any(map(callable, scoring.values()))
        ):
            fields["scoring"] = _described(scoring)
        return fields


def _described(code: Any) -> str:
    return f"{getattr(code, '__name__', None) or repr(code)}, which was not saved"


def _attributes(fields: str) -> dict[str, str]:
    """The attribute behind each field."""
    pairs = (field.removesuffix("?").partition(":") for field in fields.split())
    return {name: attribute or name for name, _, attribute in pairs}
