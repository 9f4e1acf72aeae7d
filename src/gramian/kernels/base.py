"""The kernel: an immutable value with an algebra, and the protocol of the fast path."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gramian.data.rows import Rows, as_rows
from gramian.data.weights import read_weights
from gramian.kernels.declarations import Guarantees, Psd, Range, ranges
from gramian.kernels.points import Points
from gramian.kernels.tiles import evaluate, overflow
from gramian.runtime import Array, Arrays, Floats, Runtime
from gramian.runtime.arguments import positive

MAX_POWER = 100
# The members that decide a kernel's values.
_FORMULA = {"_tile", "metric", "profile", "_formula", "_combine"}


class Slot(NamedTuple):
    """Where in a kernel's tree a parameter lives."""

    node: Kernel
    field: str

    @property
    def learnable(self) -> bool:
        return self.field in self.node._learnable

    @property
    def range(self) -> Range:
        return ranges(type(self.node)).get(self.field, Range())


@dataclasses.dataclass(frozen=True, repr=False)
class Kernel:
    """A symmetric function of two rows. Kernels are immutable, and equal when their texts are.

    Combine them with `a * k`, `k1 + k2`, `k1 * k2`, `k + a` and `k ** n`. Whatever would break
    positive semi-definiteness, such as a negative weight, is refused.

    Examples:
        >>> from gramian.kernels import RBF, Linear
        >>> k = 2 * RBF(1).on(0) + Linear().on(1)
        >>> k([[0, 1], [1, 3]]).round(3)
        array([[ 3.   ,  4.213],
               [ 4.213, 11.   ]])
    """

    # The fields that `_gradient` differentiates, in its order.
    _learnable: ClassVar[tuple[str, ...]] = ()
    # The fields that say how a kernel is built, as opposed to its parameters.
    _structural: ClassVar[tuple[str, ...]] = ()
    # Makes NumPy scalars defer to our operators.
    __array_ufunc__: ClassVar[None] = None

    def __init_subclass__(cls) -> None:
        # A proof is of one formula, so a class with another inherits none.
        if _FORMULA & vars(cls).keys() and "_guarantees" not in vars(cls):
            cls._guarantees = Guarantees()  # type: ignore[assignment, method-assign]

    def __post_init__(self) -> None:
        for name, allowed in ranges(type(self)).items():
            if name != "lengthscale":
                self._set(**{name: allowed.check(name, getattr(self, name))})

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """The matrix of k(x, z). A lengthscale of "auto" is taken from Z, or from X without Z."""
        return evaluate(self, as_rows(X), None if Z is None else as_rows(Z), Runtime())

    def diag(self, X: Any) -> Floats:
        """k(x, x) for each row."""
        rows, arrays = as_rows(X), Arrays()
        kernel = self.resolve(rows)
        return np.array(kernel._diagonal(kernel._prepare(rows, arrays, None), arrays))

    def features(self, X: Any) -> Floats:
        """The explicit feature map, whose inner products equal the kernel.

        `Linear`, `Constant`, `Polynomial` and combinations of them have one.
        """
        rows = as_rows(X)
        count = self._feature_count(rows)
        if count is None:
            raise ValueError(
                f"{self} has no finite feature map. Nystroem gives an approximate one."
            )
        # Listing the monomials takes as much room as some dozens of rows.
        count = min(count, 2**62)
        Runtime().require(24 * count * (rows.shape[0] + 32), f"A map with {count:,} features")
        return self._features(rows)

    @property
    def psd(self) -> Psd:
        """Whether positive semi-definiteness is "proven", "declared" by its author or "unknown"."""
        found = {self._guarantees.psd, *(part.psd for part in self._parts)}
        return "unknown" if "unknown" in found else "declared" if "declared" in found else "proven"

    @property
    def never_negative(self) -> bool:
        """Whether k(x, z) >= 0 is known to hold for all rows."""
        return self._guarantees.never_negative and all(part.never_negative for part in self._parts)

    @property
    def largest_value(self) -> float:
        """A limit on |k(x, z)| for all rows. It is infinite if none is known."""
        return self._guarantees.largest_value

    def resolve(self, X: Any, sample_weight: Any = None) -> Kernel:
        """This kernel with each "auto" replaced by the value that the rows X give it."""
        rows = as_rows(X)
        weights = None if sample_weight is None else read_weights(sample_weight, rows.shape[0])
        return self._resolve(rows, weights)

    def on(self, columns: str | int | Iterable[str | int]) -> Kernel:
        """The kernel applied to these columns alone, by name or position."""
        from gramian.kernels.wrappers import On

        return On(self, tuple(columns) if _is_collection(columns) else (columns,))  # type: ignore[arg-type]

    def warp(self, function: Callable[[Any], Any]) -> Kernel:
        """k(f(x), f(z)), where `function` maps a block of rows to as many new rows."""
        from gramian.kernels.wrappers import Warped

        return Warped(self, function)

    def normalized(self) -> Kernel:
        """k(x, z) / sqrt(k(x, x) k(z, z)), and 0 where a row has no norm."""
        from gramian.kernels.wrappers import Normalized

        return Normalized(self)

    def exp(self) -> Kernel:
        """exp(k(x, z))."""
        from gramian.kernels.algebra import Exponential

        return Exponential(self)

    def __add__(self, other: Kernel | float) -> Kernel:
        from gramian.kernels.algebra import Sum
        from gramian.kernels.inner import Constant

        if isinstance(other, Kernel):
            return Sum.of(self, other)
        return self if other == 0 else Sum.of(self, Constant(other))

    __radd__ = __add__

    def __mul__(self, other: Kernel | float) -> Kernel:
        from gramian.kernels.algebra import Product, Scaled

        return Product.of(self, other) if isinstance(other, Kernel) else Scaled(other, self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Kernel:
        return self * (1 / positive("The divisor of a kernel", divisor))

    def __pow__(self, exponent: int) -> Kernel:
        from gramian.kernels.algebra import Power

        return Power(self, exponent)

    def __neg__(self, other: object = None) -> Kernel:
        raise ValueError(
            "Kernels cannot be negated or subtracted: the result would not be a kernel."
        )

    __sub__ = __rsub__ = __neg__

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every parameter by name. A name that recurs is numbered from the left: `weight_2`."""
        return {name: getattr(node, field) for name, (node, field) in self._slots().items()}

    def replace(self, **params: Any) -> Kernel:
        """A copy with these parameters changed, named as in `get_params`."""
        named = self._slots()
        for name in params:
            if name not in named:
                known = ", ".join(named) or "none"
                raise ValueError(f"{self} has no parameter {name!r}. Its parameters: {known}.")
        values = self.get_params() | params
        return self._with_values(iter(values.values()))

    def __repr__(self) -> str:
        """The text that `parse` reads back."""
        arguments = (f"{name}={_as_lists(value)!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _repr_html_(self) -> str:
        from gramian.kernels.notation.display import as_html

        return as_html(self)

    def __sklearn_clone__(self) -> Self:
        return self

    # The tree of parts and parameters.

    @property
    def _parts(self) -> tuple[Kernel, ...]:
        return ()

    def _with_parts(self, parts: Sequence[Kernel]) -> Kernel:
        return self

    def _walk(self) -> Iterator[Kernel]:
        yield self
        for part in self._parts:
            yield from part._walk()

    def _own_fields(self) -> list[str]:
        return [f.name for f in dataclasses.fields(self) if f.name not in self._structural]

    def _slots(self) -> dict[str, Slot]:
        """Where each parameter lives, by its name in `get_params`."""
        slots = [(node, field) for node in self._walk() for field in node._own_fields()]
        totals = Counter(field for _, field in slots)
        seen: Counter[str] = Counter()
        named = {}
        for node, field in slots:
            seen[field] += 1
            named[field if totals[field] == 1 else f"{field}_{seen[field]}"] = Slot(node, field)
        return named

    def _is_resolved(self) -> bool:
        """Whether no parameter still waits for training rows."""
        slots = self._slots().values()
        return all(field == "label" or getattr(node, field) != "auto" for node, field in slots)

    def _learnable_names(self) -> list[str]:
        """The parameters that `_gradient` differentiates, in its order."""
        return [name for name, (node, field) in self._slots().items() if field in node._learnable]

    def _with_values(self, values: Iterator[Any]) -> Kernel:
        changes = {field: next(values) for field in self._own_fields()}
        own = dataclasses.replace(self, **changes) if changes else self
        return own._with_parts([part._with_values(values) for part in self._parts])

    def _set(self, **values: Any) -> None:
        """Store checked arguments while a kernel is being constructed."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    # The protocol. A new kernel fills in `_prepare`, `_tile` and `_diagonal`, and declares
    # its `_guarantees`.

    @property
    def _guarantees(self) -> Guarantees:
        return Guarantees()

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        return self._with_parts([part._resolve(rows, weights) for part in self._parts])

    def _recentred(self, rows: Rows) -> Kernel:
        """A kernel that differs by g(x) + g(z) + c, and loses no digits to these rows' offset.

        A model with an intercept, or on centred features, cannot tell the two apart.
        """
        return self

    def _prepare(self, rows: Rows, arrays: Arrays, anchor: Points | None) -> Points:
        """The rows as points. They can share a tile with `anchor`, or become an anchor."""
        raise NotImplementedError

    def _tile(self, a: Points, b: Points, arrays: Arrays) -> Array:
        """k(a, b) as a new array that the caller may overwrite. `b` is from the anchor."""
        raise NotImplementedError

    def _diagonal(self, a: Points, arrays: Arrays) -> Array:
        """k(x, x) for each point; the caller must not overwrite it."""
        raise NotImplementedError

    def _gradient(self, a: Points, b: Points, weights: Array, arrays: Arrays) -> list[Any]:
        """sum(weights * dk(a, b) / dp) on the host, for each learnable parameter p of the tree.

        It must not overwrite `weights`.
        """
        return []

    def _refusing_overflow(self, points: Points, arrays: Arrays) -> Points:
        """The points of an unbounded kernel, if k(x, x), and so every value, is finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            # In float32, `needs_double` sends the caller back here with float64.
            if arrays.single or np.isfinite(arrays.get(self._diagonal(points, arrays))).all():
                return dataclasses.replace(points, needs_double=True)
        raise overflow(self)

    def _feature_count(self, rows: Rows) -> int | None:
        return None

    def _features(self, rows: Rows) -> Floats:
        raise NotImplementedError

    def _sparse_features(self, rows: Rows) -> Any:
        """A CSR array of float64 whose rows have the kernel's inner products, or None."""
        return None


def _as_lists(value: object) -> object:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def per_column(name: str, value: Any, check: Callable[[str, Any], float]) -> Any:
    """A checked argument: one number, or a tuple with one for each column."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.size and value.dtype == float:
        # Every check is of a range, and a search makes thousands of these.
        for end in (value.min(), value.max()):
            check(name, float(end))
        return tuple(value.tolist())
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not _is_collection(value):
        return check(name, value)
    if not (values := tuple(check(name, item) for item in value)):
        raise ValueError(f"{name} is empty. Give one number, or one for each column.")
    return values


def for_columns(kernel: Kernel, name: str, width: int) -> Floats:
    """A parameter made by `per_column`, as an array that broadcasts over `width` columns."""
    values = np.asarray(getattr(kernel, name), dtype=np.float64)
    if values.ndim and len(values) != width:
        raise ValueError(
            f"{type(kernel).__name__} has {len(values)} values of {name}, but the data has "
            f"{width} columns. Give one number, or one for each column."
        )
    return values
