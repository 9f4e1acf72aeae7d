"""Reading a kernel from its text. The text is parsed, checked against a whitelist, never run."""

from __future__ import annotations

import ast
import difflib
import functools
import itertools
import keyword
from collections.abc import Callable, Iterator, Mapping
from operator import add, mul
from typing import Any

import numpy as np

from gramian import kernels
from gramian.kernels.algebra import Product, Sum
from gramian.kernels.base import Kernel
from gramian.kernels.custom import Custom, function_name
from gramian.kernels.notation.outline import Outline, outline
from gramian.kernels.wrappers import Warped
from gramian.runtime.arguments import real

MAX_CHARACTERS = 16_000_000
MAX_KERNELS = 12_000
MAX_NESTING = 32

_METHODS = ("on", "warp", "normalized", "exp")
NUMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (np.absolute, np.arcsinh, np.exp, np.log, np.log1p, np.sqrt, np.square, np.tanh)
}


@functools.cache
def _built_in() -> dict[str, Callable[..., Kernel]]:
    """The kernels that the package exports, but for the two base classes."""
    exported = {name: getattr(kernels, name) for name in kernels.__all__}
    return {
        name: kind
        for name, kind in exported.items()
        if isinstance(kind, type) and issubclass(kind, Kernel) and name not in ("Kernel", "Radial")
    }


def parse(text: str, functions: Mapping[str, Callable[..., Any]] | None = None) -> Kernel:
    """The kernel that a text spells, so that `parse(str(k)) == k`.

    Args:
        text: At most 16,000,000 characters, 2,000,000 values in lists, 250,000 other words and
            signs, and 12,000 kernels, nested at most 32 deep.
        functions: Your kernel classes by name, and your functions for `Custom(name)` and
            `.warp(name)`. NumPy's `absolute`, `arcsinh`, `exp`, `log`, `log1p`, `sqrt`, `square`
            and `tanh` are known.

    Examples:
        >>> parse("2 * RBF(0.5).on('age') + Linear()")
        2.0 * RBF(lengthscale=0.5).on('age') + Linear()
    """
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"A kernel's text may have at most {MAX_CHARACTERS:,} characters.")
    shown = repr(text if len(text) <= 80 else text[:77] + "...")
    try:
        return _Reader(outline(text), {**NUMPY_FUNCTIONS, **(functions or {})}).read()
    except (RecursionError, MemoryError):
        raise ValueError(f"Cannot read the kernel {shown}: it is nested too deeply.") from None
    except (SyntaxError, TypeError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)[:250]
        raise ValueError(f"Cannot read the kernel {shown}: {reason}") from None


def is_spellable(code: Callable[..., Any]) -> bool:
    """Whether a function has a name that a text can hold. A lambda has none."""
    name = function_name(code)
    return name.isidentifier() and not keyword.iskeyword(name)


def is_built_in(code: Callable[..., Any]) -> bool:
    """Whether `parse` knows this function or class without being given it."""
    return code is (_built_in() | NUMPY_FUNCTIONS).get(function_name(code))


def user_code(kernel: Kernel) -> Iterator[Callable[..., Any]]:
    """The functions and classes that a kernel's text refers to by name."""
    for node in kernel._walk():
        if isinstance(node, Custom | Warped):
            yield node.function
        elif not node._parts:
            yield type(node)


class _Reader:
    def __init__(self, text: Outline, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._terms, self._lists = text
        self._functions = functions
        self._classes = _built_in() | {
            name: kind
            for name, kind in functions.items()
            if isinstance(kind, type) and issubclass(kind, Kernel)
        }
        self._kernels = 0

    def read(self) -> Kernel:
        # Braces belong only in strings, where the escape means the same. It keeps the parser from
        # reading the fields of an f-string, which takes quadratic time.
        nodes = (ast.parse(term.replace("{", "\\x7b"), mode="eval").body for term in self._terms)
        if len(self._terms) == 1:
            return self.kernel(next(nodes), 0)
        return _joined(Sum, [self._operand(node, 1) for node in nodes], 1)

    def kernel(self, node: ast.expr, depth: int) -> Kernel:
        value = self._operand(node, depth)
        if not isinstance(value, Kernel):
            raise ValueError("expected a kernel such as RBF(), but found a number.")
        return value

    def _operand(self, node: ast.expr, depth: int) -> Kernel | float:
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} deep.")
        match node:
            case ast.BinOp(op=ast.Add() | ast.Mult()):
                return self._chain(node, depth + 1)
            case ast.BinOp(left, ast.Pow(), right):
                power: int = self._argument(right)
                return self.kernel(left, depth + 1) ** power
            case ast.Call(ast.Attribute(owner, method)) if method in _METHODS:
                return self._call(getattr(self.kernel(owner, depth + 1), method), node)
            case ast.Call(ast.Name(name)) if name in self._classes:
                self._kernels += 1
                if self._kernels > MAX_KERNELS:
                    raise ValueError(f"it has more than {MAX_KERNELS:,} kernels.")
                return self._call(self._classes[name], node)
            case ast.Call(ast.Name(name)) | ast.Name(name):
                folded = {known.lower(): known for known in _built_in()}
                near = difflib.get_close_matches(name[:40].lower(), folded, 1)
                hint = (
                    f"Write {folded[near[0]]}()"
                    if near
                    else f"Use one of {', '.join(folded.values())}"
                )
                raise ValueError(f"{name[:40]!r} is not a kernel. {hint}.")
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return real("A weight or a constant", self._argument(node))
        raise ValueError(f"only kernels, numbers, +, *, ** and .{', .'.join(_METHODS)} may appear.")

    def _chain(self, node: ast.BinOp, depth: int) -> Kernel:
        """A run of one operator, which Python nests to the left however long it is."""
        operator = type(node.op)
        rest: ast.expr = node
        nodes = []
        while isinstance(rest, ast.BinOp) and isinstance(rest.op, operator):
            nodes.append(rest.right)
            rest = rest.left
        values = [self._operand(operand, depth) for operand in [rest, *reversed(nodes)]]
        return _joined(Sum if operator is ast.Add else Product, values, depth)

    def _call(self, target: Callable[..., Kernel], node: ast.Call) -> Kernel:
        named = {str(given.arg): self._argument(given.value) for given in node.keywords}
        if len(named) < len(node.keywords):
            raise ValueError("an argument is given twice.")
        return target(*map(self._argument, node.args), **named)

    def _argument(self, node: ast.expr, lists: int = 0) -> Any:
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List([ast.Name(name)]) if name in self._lists and lists < 2:
                return self._lists.pop(name)
            case ast.List(items) | ast.Tuple(items) if lists < 2:
                return [self._argument(item, lists + 1) for item in items]
            case ast.Name(name) if name in self._functions:
                return self._functions[name]
            case ast.Name(name):
                raise ValueError(
                    f"{name[:40]} is unknown. Quote it if it is a column; if it is your function, "
                    f"pass functions={{{name[:40]!r}: {name[:40]}}}."
                )
        raise ValueError("an argument must be a number, a string, a list of them or a matrix.")


def _joined(kind: type[Sum | Product], values: list[Any], depth: int) -> Kernel:
    """The sum or product of kernels and numbers, as Python would make it."""
    numbers = sum(not isinstance(value, Kernel) for value in values)
    if numbers == len(values) or numbers > MAX_NESTING - depth:
        raise ValueError("expected kernels between the numbers.")
    if kind is Sum or not numbers:  # Joining kernels one by one would take quadratic time.
        runs = itertools.groupby(values, lambda value: isinstance(value, Kernel))
        values = [one for joins, run in runs for one in ([kind.of(*run)] if joins else run)]
    joined: Kernel = functools.reduce(add if kind is Sum else mul, values)
    return joined
