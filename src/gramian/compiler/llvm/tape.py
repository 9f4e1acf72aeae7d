"""The loop that takes blocks of a matrix through a tape of steps, and what a step is told."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from gramian.compiler.formulas import Formula, fold
from gramian.compiler.llvm.code import Code, Operand, Pointer, Type, Variable
from gramian.compiler.llvm.machine import Machine, address_of
from gramian.compiler.operations import OPERATIONS

Record = TypeVar("Record", bound=tuple[Any, ...])

# The size of a block. The columns of a panel are packed once, and then all rows stream past them.
HEIGHT, WIDTH = 48, 64
_FLUSH_SUBNORMALS = 0x8040


class Job(NamedTuple):
    """One call. Arrays are addresses, and strides count numbers.

    Attributes:
        rows: For each position from `top` to `bottom`, which row of the data it stands for.
        columns: The same from `left` to `right`.
        half: Whether the matrix is symmetric, and the blocks below its diagonal are left out.
        work: Room for the steps, which know their places in it.
        source: What the steps read, and `target` what they write, both by position.
        across: Where a product of a symmetric matrix puts the sums along rows.
        count: The number of vectors in a product.
        claimed: The count of panels that have been begun, if several threads share the job.
    """

    rows: Any
    top: Any
    bottom: Any
    columns: Any
    left: Any
    right: Any
    half: Any
    work: Any = 0
    source: Any = 0
    source_stride: Any = 0
    target: Any = 0
    target_stride: Any = 0
    across: Any = 0
    count: Any = 0
    claimed: Any = 0


class Block(NamedTuple):
    """Its first position and its size, and its rows of the data, padded by repeating the last."""

    row: Any
    height: Any
    rows: Any
    column: Any
    width: Any
    columns: Any


def read(kind: Callable[..., Record], address: Operand) -> Record:
    """The named tuple of whole numbers at this address."""
    fields = address.pointer("i64")
    return kind(*(fields[index] for index in range(len(kind._fields))))  # type: ignore[attr-defined]


class Step(Code):
    """A step that is being written. It returns 0 unless it met a number that is not finite."""

    def __init__(self, machine: Machine, real: str) -> None:
        super().__init__(machine, 3)
        self.real, self.lanes = real, 8 * machine.vector_bytes // Type(real).bits
        self.settings, job, block = self.arguments
        self.job, self.block = read(Job, job), read(Block, block)
        self.zeros = self.literal(0, Type(real, self.lanes))

    def work(self, place: Operand) -> Pointer:
        return Operand.pointer(self.job.work, self.real) + place

    def lower(
        self,
        formulas: Sequence[Formula],
        inputs: Sequence[Operand],
        weights: Sequence[Operand] = (),
    ) -> list[Operand]:
        """Write the code for these formulas of vectors."""

        def leaf(part: Formula) -> Operand:
            if part[0] == "constant":
                return self.literal(part[1], self.zeros.type)
            return (inputs if part[0] == "input" else weights)[int(part[1])]

        return fold(formulas, leaf, lambda name, *operands: OPERATIONS[name].vectors(*operands))

    def pad(self, values: Pointer) -> None:
        """Zero a narrow block before filling it: formulas also read what lies past its width."""
        with self.when(self.block.width < WIDTH), self.loop(0, HEIGHT * WIDTH, self.lanes) as place:
            values[place] = self.zeros


def entry(step: int, settings: Sequence[int], constants: Sequence[float] = ()) -> bytes:
    """A step on a tape: its address, the entry's length, whole numbers, and float64 numbers."""
    length = 8 * (2 + len(settings) + len(constants))
    return struct.pack(
        f"{2 + len(settings)}q{len(constants)}d", step, length, *settings, *constants
    )


def run(machine: Machine, panel_steps: bytes, block_steps: bytes, job: Job) -> bool:
    """Do a job, and say whether every step succeeded. Nothing checks its addresses."""
    packed, play = struct.pack(f"{len(job)}q", *job), _player(machine)
    return not play(panel_steps, len(panel_steps), block_steps, len(block_steps), packed)


@functools.cache
def _player(machine: Machine) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)(address_of(_play, machine))


def _play(machine: Machine) -> str:
    code = Code(machine, 5)
    panel_steps, panel_length, block_steps, block_length, job_address = code.arguments
    job, failed = read(Job, job_address), Variable(code.literal(0))
    block = code.room("i64", len(Block._fields))

    def enter(fields: int, first: Operand, stop: Operand, indices: Operand, most: int) -> None:
        size, padded = (stop - first).at_most(most), code.room("i64", most)
        with code.loop(0, most) as place:
            padded[place] = indices.pointer("i64")[first + place.at_most(size - 1)]
        block[fields], block[fields + 1], block[fields + 2] = first, size, padded.address()

    def play(tape: Operand, length: Operand) -> None:
        place = Variable(tape)
        with code.repeat(lambda: place.value < tape + length):
            head = place.value.pointer("i64")
            failed.value |= code.call(head[0], place.value + 16, job_address, block.address())
            place.value += head[1]

    restore, alone = _flush_subnormals(code), code.room("i64", 1)
    alone[0] = 0
    claimed = job.claimed.differs(0).choose(job.claimed, alone.address()).pointer("i64")
    # In half a matrix the last columns are the longest, and are best begun first.
    last = job.left + ((job.right - job.left - 1) & -WIDTH)
    unclaimed = Variable(last - claimed.claim() * WIDTH)
    with code.repeat(lambda: unclaimed.value > job.left - 1):
        column = unclaimed.value
        enter(3, column, job.right, job.columns, WIDTH)
        play(panel_steps, panel_length)
        bottom = job.half.differs(0).choose(job.bottom.at_most(column + WIDTH), job.bottom)
        with code.loop(job.top, bottom, HEIGHT) as row:
            enter(0, row, bottom, job.rows, HEIGHT)
            play(block_steps, block_length)
        unclaimed.value = last - claimed.claim() * WIDTH
    restore()
    code.lines.append("fence seq_cst")  # Streamed stores are in no order until here.
    return code.returning(failed.value)


def _flush_subnormals(code: Code) -> Callable[[], None]:
    """Each subnormal number costs an x86 core a hundred cycles. Returns what undoes the setting."""
    if "sse2" not in code.machine.features:
        return lambda: None
    register = code.room("i32", 1)
    place = Operand(code, Type("i8*"), register.address().pointer("i8").name)
    code.intrinsic("x86.sse.stmxcsr", Type("void"), place)
    before = register[0]

    def put(value: Operand) -> None:
        register[0] = value
        code.intrinsic("x86.sse.ldmxcsr", Type("void"), place)

    put(before | _FLUSH_SUBNORMALS)
    return functools.partial(put, before)
