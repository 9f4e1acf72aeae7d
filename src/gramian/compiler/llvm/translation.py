"""Translates the plain Python that `gramian.compiler.loops` describes into LLVM's language.

It walks the syntax tree. Whatever is known before the arguments' values are, such as constants,
tuples and functions, is computed at once by Python. Everything else becomes an instruction.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gramian.compiler.llvm.code import Code, Operand, Type, Variable
from gramian.compiler.llvm.machine import Machine
from gramian.compiler.llvm.views import Lanes, View, element_of
from gramian.compiler.loops import exchange, peek, simd

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.NotEq: lambda a, b: a.differs(b) if isinstance(a, Operand) else a != b,
    ast.Eq: lambda a, b: a.differs(b).differs(1) if isinstance(a, Operand) else a == b,
}


def translate(machine: Machine, function: Callable[..., Any], kinds: Sequence[Any]) -> str:
    """A routine that is given the address of the words that stand for its arguments."""
    code = Code(machine, 1)
    words = map(code.arguments[0].pointer("i64").__getitem__, itertools.count())

    def argument(kind: Any) -> Any:
        if isinstance(kind, str):
            return next(words).viewed(kind)
        if kind[0] is not np.ndarray:
            return kind[0](*map(argument, kind[1:]))
        _, dtype, ndim, contiguous = kind
        address, *axes = (next(words) for _ in range(1 + 2 * ndim))
        return View(address, dtype, axes[:ndim], axes[ndim:], contiguous)

    return code.returning(_Frame(code, function, [*map(argument, kinds)]).result)


@functools.cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    body = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


class _Frame:
    """One call of a function, which is written out in place."""

    def __init__(self, code: Code, function: Callable[..., Any], arguments: list[Any]) -> None:
        definition = _definitions(inspect.getmodule(function))[function.__name__]
        self.code, self.known = code, vars(builtins) | function.__globals__
        self.names = dict(zip((a.arg for a in definition.args.args), arguments, strict=True))
        self.result: Any = 0
        self.exits: list[str] = []
        self.last = definition.body[-1]
        self.run(definition.body)

    def run(self, body: list[ast.stmt], **bound: Any) -> None:
        """Names that are first set in a block end with it."""
        outer, self.names = self.names, self.names | bound
        for statement in body:
            self.statement(statement)
        self.names = outer

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign(target, op, value):
                self.assign(target, self.value(ast.BinOp(target, op, value)))
            case ast.If(test, body, orelse):
                condition = self.value(test)
                if isinstance(condition, bool):
                    self.run(body if condition else orelse)
                    return
                with self.code.when(condition):
                    self.run(body)
                if orelse:
                    with self.code.when(condition.differs(1)):
                        self.run(orelse)
            case ast.While() | ast.For():
                self.exits.append(f"exit{len(self.code.lines)}.{len(self.exits)}")
                self.loop(node)
                self.jump(self.exits[-1], self.exits.pop())
            case ast.Break():
                self.jump(self.exits[-1], f"unreached{len(self.code.lines)}")
            case ast.Return(ast.expr() as value) if node is self.last:
                self.result = self.value(value)
            case _:
                raise TypeError(f"Cannot compile `{ast.unparse(node)}`.")

    def jump(self, target: str, following: str) -> None:
        self.code.lines += [f"br label %{target}", f"{following}:"]

    def loop(self, node: ast.While | ast.For) -> None:
        match node:
            case ast.While(test, body, []):
                with self.code.repeat(lambda: self.code.literal(self.value(test), Type("i1"))):
                    self.run(body)
            case ast.For(ast.Name(name), ast.Call(kind, ends), body, []) if (
                self.value(kind) is simd
            ):
                self.simd_loop(name, body, *map(self.value, ends))
            case ast.For(ast.Name(name), items, body, []):
                for item in self.value(items):
                    self.run(body, **{name: item})
            case _:
                raise TypeError(f"Cannot compile `{ast.unparse(node)}`.")

    def simd_loop(
        self, name: str, body: list[ast.stmt], start: Any, stop: Any, registers: int = 1
    ) -> None:
        """Whole vectors, with a sum or maximum in each lane, and then the rest one by one."""
        code, lanes = self.code, registers * self.code.machine.vector_bytes // 8
        sums, maxima = {}, {}
        for statement in body:
            match statement:
                case ast.AugAssign(ast.Name(total), ast.Add()) if total in self.names:
                    sums[total] = Variable(
                        code.literal(0, Type(self.read(total).type.element, lanes))
                    )
                case ast.Assign([ast.Name(top)], ast.Call(ast.Name("max"))) if top in self.names:
                    maxima[top] = Variable(self.read(top).spread(lanes))
        start, stop = code.literal(start).to("i64"), code.literal(stop).to("i64")
        rest = start + ((stop - start).at_least(0) & -lanes)
        order = Operand(code, Type("i32"), f"<{', '.join(f'i32 {k}' for k in range(lanes))}>")
        places = Variable(start.to("i32").spread(lanes) + order)
        with code.loop(start, rest, lanes) as first:
            self.run(body, **sums, **maxima, **{name: Lanes(first, places.value)})
            places.value += lanes
        for total, vector in sums.items():
            self.names[total].value += vector.value.total()
        for top, vector in maxima.items():
            best = vector.value
            while best.type.lanes > 1:
                best = Operand.at_least(*best.halves())
            self.names[top].value = best.total()
        with code.loop(rest, stop) as index:
            self.run(body, **{name: index})

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Tuple(targets):
                for each, part in zip(targets, value, strict=True):
                    self.assign(each, part)
            case ast.Subscript(array, index):
                self.value(array)[self.value(index)] = value
            case ast.Attribute(record, field):
                setattr(self.value(record), field, value)
            case ast.Name(name) if name not in self.names:
                if isinstance(value, Operand | int | float | np.number):
                    (value,) = self.alike(value)
                    value = Variable(value) if value.type.bits > 1 else value  # A truth stays.
                self.names[name] = value
            case ast.Name(name) if isinstance(self.names[name], Variable):
                old = self.read(name)
                new = self.alike(old, value)[1]
                if (new.type.real, new.type.lanes) != (old.type.real, old.type.lanes):
                    raise TypeError(f"`{name}` is a {old.type}, and cannot become a {new.type}.")
                self.names[name].value = new
            case _:
                raise TypeError(f"Cannot assign to `{ast.unparse(target)}` again.")

    def read(self, name: str) -> Any:
        value = self.names[name] if name in self.names else self.known[name]
        return value.value if isinstance(value, Variable) else value

    def value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return int(constant) if isinstance(constant, bool) else constant
            case ast.Name(name):
                return self.read(name)
            case ast.Attribute(owner, name):
                return getattr(self.value(owner), name)
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.Slice(start, stop, None):
                return slice(self.value(start), self.value(stop))
            case ast.Subscript(array, index):
                return self.value(array)[self.value(index)]
            case ast.UnaryOp(ast.USub(), operand):
                return 0 - self.value(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return self.value(operand).differs(1)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.combine(_OPERATORS[type(op)], [self.value(left), self.value(right)])
            case ast.BoolOp(op, operands):
                return self.combine(_OPERATORS[type(op)], [*map(self.value, operands)])
            case ast.IfExp(test, yes, no):
                condition = self.value(test)
                choices = self.alike(self.value(yes), self.value(no), lanes=condition.type.lanes)
                return condition.choose(*choices)
            case ast.Call(ast.Attribute(number, "view"), [kind]):
                return self.value(number).viewed(element_of(self.value(kind)))
            case ast.Call(function, arguments, []):
                return self.call(self.value(function), [*map(self.value, arguments)])
        raise TypeError(f"Cannot compile `{ast.unparse(node)}`.")

    def call(self, function: Any, arguments: list[Any]) -> Any:
        if function in (peek, exchange):
            return getattr(arguments[0].address.pointer("i64"), function.__name__)(*arguments[1:])
        if inspect.isfunction(function):
            return _Frame(self.code, function, arguments).result
        if function is len:
            return arguments[0].shape[0]
        if function is range:
            return self.count(*[0][: len(arguments) < 2], *arguments)
        if not any(isinstance(argument, Operand) for argument in arguments):
            return function(*arguments)
        if function in (max, min):
            return self.combine(Operand.at_least if function is max else Operand.at_most, arguments)
        if function is abs:
            return arguments[0].at_least(0 - arguments[0])
        if issubclass(function, np.number):
            return arguments[0].to(element_of(function))
        return function(*arguments)

    def count(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """A range between constants is unrolled."""
        if isinstance(start, int) and isinstance(stop, int):
            yield from range(start, stop, step)
        else:
            start, stop = (self.code.literal(end).to("i64") for end in (start, stop))
            with self.code.loop(start, stop, step) as index:
                yield index

    def combine(self, apply: Callable[..., Any], values: list[Any]) -> Any:
        computed = any(isinstance(value, Operand) for value in values)
        return functools.reduce(apply, self.alike(*values) if computed else values)

    def alike(self, *values: Any, lanes: int = 0) -> list[Operand]:
        """The numbers in one type: the widest, real before whole. Python's own numbers adapt."""
        literal = self.code.literal
        numbers = [
            literal(v.item(), Type(element_of(v.dtype))) if isinstance(v, np.number) else v
            for v in values
        ]
        kinds = [number.type for number in numbers if isinstance(number, Operand)]
        if not any(kind.real for kind in kinds) and float in map(type, numbers):
            kinds.append(Type("double"))
        element = max(kinds or [Type("i64")], key=lambda kind: (kind.real, kind.bits)).element
        lanes = max([lanes, *(kind.lanes for kind in kinds)])
        typed = [literal(number, Type(element, lanes)).to(element) for number in numbers]
        return [one if one.type.lanes == lanes else one.spread(lanes) for one in typed]
