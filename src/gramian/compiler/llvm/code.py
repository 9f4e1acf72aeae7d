"""Writing a function in LLVM's language, with Python's operators and explicit vectors."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from gramian.compiler.llvm.machine import Machine


class Type(NamedTuple):
    """A number of LLVM's type `element`, or a vector of so many `lanes`."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def real(self) -> bool:
        return self.element in ("float", "double")

    @property
    def bits(self) -> int:
        return {"float": 32, "double": 64}.get(self.element) or int(self.element[1:])


INDEX = Type("i64")


def _operator(
    whole: str, real: str = "", swapped: bool = False
) -> Callable[[Operand, Any], Operand]:
    def apply(self: Operand, other: Any) -> Operand:
        code, kind = self.code, self.type
        a, b = self, code.literal(other, kind)
        a, b = (b, a) if swapped else (a, b)
        name = real.format(code.licence) if kind.real else whole
        result = Type("i1", kind.lanes) if "cmp" in name else kind
        return code.emit(result, f"{name} {a}, {b.name}")

    return apply


class Operand:
    """A value of the function that is being written."""

    def __init__(self, code: Code, kind: Type, name: str) -> None:
        self.code, self.type, self.name = code, kind, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _operator("add", "fadd {}")
    __sub__, __rsub__ = _operator("sub", "fsub {}"), _operator("sub", "fsub {}", True)
    __mul__ = __rmul__ = _operator("mul", "fmul {}")
    __truediv__ = _operator("", "fdiv")
    __lt__, __gt__ = _operator("icmp slt", "fcmp {} olt"), _operator("icmp sgt", "fcmp {} ogt")
    __le__ = _operator("icmp sle", "fcmp ole")
    differs = _operator("icmp ne", "fcmp une")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")

    def choose(self, yes: Any, no: Any) -> Operand:
        kind = (yes if isinstance(yes, Operand) else no).type
        a, b = self.code.literal(yes, kind), self.code.literal(no, kind)
        return self.code.emit(kind, f"select {self.code.licence * kind.real} {self}, {a}, {b}")

    def at_least(self, floor: Any) -> Operand:
        return Operand.choose(self < floor, floor, self)

    def at_most(self, ceiling: Any) -> Operand:
        return Operand.choose(self > ceiling, ceiling, self)

    def to(self, element: str) -> Operand:
        """The same numbers in another type. Whole numbers are signed, except for truth values."""
        kind = Type(element, self.type.lanes)
        if kind == self.type:
            return self
        if self.type.real:
            name = "fpext" if kind.bits > self.type.bits else "fptrunc"
        elif self.type.bits == 1:
            name = "uitofp" if kind.real else "zext"
        else:
            name = "sitofp" if kind.real else "sext" if kind.bits > self.type.bits else "trunc"
        return self.code.emit(kind, f"{name} {self} to {kind}")

    def viewed(self, element: str) -> Operand:
        """The same bits as another type."""
        kind = Type(element, self.type.lanes)
        return self.code.emit(kind, f"bitcast {self} to {kind}")

    def spread(self, lanes: int) -> Operand:
        """A vector of copies of this number."""
        kind = Type(self.type.element, lanes)
        first = self.code.emit(kind, f"insertelement {kind} undef, {self}, i32 0")
        return first.shuffled(first, [0] * lanes)

    def shuffled(self, other: Operand, picks: Sequence[int]) -> Operand:
        """These lanes of the two vectors, laid end to end."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        kind = Type(self.type.element, len(picks))
        return self.code.emit(kind, f"shufflevector {self}, {other}, {mask}")

    def halves(self) -> tuple[Operand, Operand]:
        lanes = range(self.type.lanes)
        middle = len(lanes) // 2
        return self.shuffled(self, lanes[:middle]), self.shuffled(self, lanes[middle:])

    def total(self) -> Operand:
        """The sum of the lanes."""
        if self.type.lanes == 1:
            return self.code.emit(Type(self.type.element), f"extractelement {self}, i32 0")
        low, high = self.halves()
        return (low + high).total()

    def pointer(self, element: str) -> Pointer:
        """The numbers at this address."""
        name = self.code.emit(INDEX, f"inttoptr {self} to {element}*").name
        return Pointer(self.code, element, name)


def transposed(square: list[Operand]) -> list[Operand]:
    """By swapping the off-diagonal corners of ever larger squares."""
    size, vectors = len(square), list(square)
    for gap in (1 << power for power in range(size.bit_length() - 1)):
        upper = [size + lane - gap if lane & gap else lane for lane in range(size)]
        lower = [size + lane if lane & gap else lane + gap for lane in range(size)]
        for row in (row for row in range(size) if not row & gap):
            a, b = vectors[row], vectors[row + gap]
            vectors[row], vectors[row + gap] = a.shuffled(b, upper), a.shuffled(b, lower)
    return vectors


class Pointer:
    """Numbers in memory. Assigning a vector to one place fills the following ones too."""

    def __init__(self, code: Code, element: str, name: str) -> None:
        self.code, self.element, self.name = code, element, name

    def __add__(self, offset: Any) -> Pointer:
        code, element = self.code, self.element
        text = f"getelementptr {element}, {element}* {self.name}, {code.literal(offset, INDEX)}"
        return Pointer(code, element, code.emit(INDEX, text).name)

    def _at(self, offset: Any, kind: Type) -> str:
        cast = self.code.emit(INDEX, f"bitcast {self.element}* {(self + offset).name} to {kind}*")
        return f"{kind}* {cast.name}, align {kind.bits // 8}"

    def vector(self, offset: Any, lanes: int) -> Operand:
        kind = Type(self.element, lanes)
        return self.code.emit(kind, f"load {kind}, {self._at(offset, kind)}")

    def __getitem__(self, offset: Any) -> Operand:
        return self.vector(offset, 0)

    def __setitem__(self, offset: Any, value: Any) -> None:
        value = self.code.literal(value, Type(self.element)).to(self.element)
        self.code.lines.append(f"store {value}, {self._at(offset, value.type)}")

    def stream(self, offset: Any, value: Operand) -> None:
        """Store a vector past the caches. Its place must be a multiple of its size, or of 64."""
        if not value.type.lanes:
            self[offset] = value
            return
        value = value.to(self.element)
        place = self._at(offset, value.type).rpartition(",")[0]
        size = min(64, value.type.lanes * value.type.bits // 8)
        self.code.lines.append(f"store {value}, {place}, align {size}, !nontemporal !{{i32 1}}")

    def peek(self) -> Operand:
        """The whole number here, and with it all that was written before it was."""
        if "sse2" in self.code.machine.features:
            self.code.intrinsic("x86.sse2.pause", Type("void"))
        return self.code.emit(INDEX, f"load atomic i64, i64* {self.name} acquire, align 8")

    def exchange(self, expected: Any, new: Any) -> Operand:
        """The whole number here, which is replaced in the same instant if it is as expected."""
        code = self.code
        values = f"{code.literal(expected)}, {code.literal(new)}"
        pair = code.emit(INDEX, f"cmpxchg i64* {self.name}, {values} acq_rel acquire")
        return code.emit(INDEX, f"extractvalue {{i64, i1}} {pair.name}, 0")

    def claim(self) -> Operand:
        """The whole number here, which goes up by 1 in the same instant."""
        return self.code.emit(INDEX, f"atomicrmw add i64* {self.name}, i64 1 monotonic")

    def increase(self, offset: Any, value: Operand) -> None:
        self[offset] = self.vector(offset, value.type.lanes) + value.to(self.element)

    def address(self) -> Operand:
        return self.code.emit(INDEX, f"ptrtoint {self.element}* {self.name} to i64")


class Variable:
    """A value that loops and branches may change. It ends up in a register."""

    def __init__(self, first: Operand) -> None:
        self._lanes = first.type.lanes
        self._place = first.code.room(first.type.element, max(1, self._lanes))
        self.value = first

    @property
    def value(self) -> Operand:
        return self._place.vector(0, self._lanes)

    @value.setter
    def value(self, new: Operand) -> None:
        self._place[0] = new


class Code:
    """A function of some whole numbers, often addresses, that returns a whole number.

    Attributes:
        licence: LLVM's flags for what it may assume of floating-point numbers.
    """

    def __init__(self, machine: Machine, arguments: int) -> None:
        self.machine, self.licence = machine, "contract nsz"
        self.arguments = [Operand(self, INDEX, f"%a{index}") for index in range(arguments)]
        self.lines: list[str] = []
        self._rooms: list[str] = []
        self._declared: dict[str, str] = {}
        self._numbers = itertools.count()

    def emit(self, kind: Type, instruction: str) -> Operand:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return Operand(self, kind, name)

    def literal(self, number: Any, kind: Type = INDEX) -> Operand:
        """A number in every lane of this type. An `Operand` stays as it is."""
        if isinstance(number, Operand):
            return number
        if kind.real:
            exact = struct.unpack("f", struct.pack("f", number))[0] if kind.bits == 32 else number
            number = "0x" + struct.pack(">d", exact).hex()
        lanes = ", ".join([f"{kind.element} {number}"] * kind.lanes)
        return Operand(self, kind, f"<{lanes}>" if lanes else str(number))

    def room(self, element: str, count: int) -> Pointer:
        """So many numbers on the stack."""
        name = f"%r{next(self._numbers)}"
        self._rooms.append(f"{name} = alloca {element}, i32 {count}, align 8")
        return Pointer(self, element, name)

    def intrinsic(self, name: str, kind: Type, *operands: Operand) -> Operand:
        types = ", ".join(str(operand.type) for operand in operands)
        self._declared[name] = f"declare {kind} @llvm.{name}({types})"
        call = f"call {kind} @llvm.{name}({', '.join(map(str, operands))})"
        if kind.element == "void":
            self.lines.append(call)
            return self.literal(0)
        return self.emit(kind, call)

    def call(self, address: Operand, *operands: Operand) -> Operand:
        """Call another such function."""
        signature = f"i64 ({', '.join(['i64'] * len(operands))})"
        function = address.pointer(signature).name
        return self.emit(INDEX, f"call i64 {function}({', '.join(map(str, operands))})")

    @contextlib.contextmanager
    def when(self, condition: Operand, afterwards: str = "") -> Iterator[None]:
        label = f"b{next(self._numbers)}"
        self.lines += [f"br {condition}, label %{label}, label %{label}.end", f"{label}:"]
        yield
        self.lines += [f"br label %{afterwards or label + '.end'}", f"{label}.end:"]

    @contextlib.contextmanager
    def repeat(self, condition: Callable[[], Operand]) -> Iterator[None]:
        label = f"l{next(self._numbers)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        with self.when(condition(), label):
            yield

    @contextlib.contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Operand]:
        counter = Variable(self.literal(start))
        with self.repeat(lambda: counter.value < stop):
            index = counter.value
            yield index
            counter.value = self.emit(INDEX, f"add nsw {index}, {step}")

    def returning(self, result: Any = 0) -> str:
        """The finished text."""
        head = f"define i64 @routine({', '.join(map(str, self.arguments))}) #0 {{"
        body = [*self._rooms, *self.lines, f"ret {self.literal(result)}", "}"]
        widths = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
        attributes = f'attributes #0 = {{ nounwind "no-builtins" {widths} }}'
        return "\n".join([head, *body, *self._declared.values(), attributes])
