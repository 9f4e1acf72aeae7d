"""What a computation may use: threads, memory, a device, the terminal."""

from __future__ import annotations

import contextlib
import numbers
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from gramian.compiler.arrays import Arrays, Floats
from gramian.compiler.plain_arrays import host_arrays
from gramian.runtime.memory import default_budget, format_size, parse_size
from gramian.runtime.threads import (
    allowed_threads,
    in_job,
    interruptibly,
    run_in_order,
    serial_blas,
)

Job = TypeVar("Job")
Result = TypeVar("Result")

# Factorising a smaller matrix takes well under a second, so Ctrl-C can wait for it.
_QUICK_FACTORISATION = 1000
_CHOLESKY_BLOCK = 256
# What a thread holds while it works on a tile, a composite kernel's temporaries included.
_BYTES_PER_THREAD = 4 * 8 * Arrays.tile_side**2
_one_bar = threading.Lock()
_entered: ContextVar[tuple[Runtime, ...]] = ContextVar("entered", default=())
_held: ContextVar[int] = ContextVar("held", default=0)


@dataclass(frozen=True, eq=False)
class Runtime:
    """Resources for one computation. Use it as a context manager around calls into BLAS.

    Attributes:
        limit: On a card, the budget that was asked for. `memory` is less if little is free there.
    """

    threads: int = field(default_factory=allowed_threads)
    memory: int = field(default_factory=default_budget)
    device: Any = None
    verbose: bool = False
    limit: int = 0

    def __post_init__(self) -> None:
        # What a model keeps for one runtime serves an equal one. So a card's free memory, which
        # changes all the time, is left out, and whether float32 is safe there is put in.
        single = self.device is None or self.arrays(True).single
        settings = self.threads, self.limit or self.memory, self.device, self.verbose, single
        object.__setattr__(self, "_settings", settings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runtime) and vars(self)["_settings"] == vars(other)["_settings"]

    def __hash__(self) -> int:
        return hash(vars(self)["_settings"])

    @classmethod
    def from_options(
        cls,
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        device: Any = None,
        verbose: bool | int = False,
    ) -> Runtime:
        """Read the arguments that all estimators share."""
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
        threads = n_jobs or -1
        if threads < 0:
            threads = max(1, allowed_threads() + 1 + threads)
        memory = default_budget() if memory_limit is None else parse_size(memory_limit)
        limit = 0
        if device is None or device == "cpu":
            device = None
        else:
            from gramian.compiler.torch_arrays import MOST_THREADS, free_memory, usable_device

            device = usable_device(device)
            if (free := free_memory(device)) is not None:
                threads, limit, memory = min(threads, MOST_THREADS), memory, min(memory, free // 2)
        threads = min(threads, max(1, memory // (2 * _BYTES_PER_THREAD)))
        return cls(int(threads), memory, device, bool(verbose), limit)

    @classmethod
    def current(cls) -> Runtime:
        """The one that was entered last, for a kernel's formula, which is handed none."""
        return entered[-1] if (entered := _entered.get()) else cls()

    def __enter__(self) -> Runtime:
        serial_blas.__enter__()
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])
        serial_blas.__exit__()

    def arrays(self, single: bool = False) -> Arrays:
        if self.device is None:
            return host_arrays(single)
        from gramian.compiler.torch_arrays import TorchArrays

        return TorchArrays(self.device, single, self.memory)

    @property
    def free_threads(self) -> int:
        """How many a call from here would get."""
        return 1 if in_job() else self.threads

    def run(
        self,
        work: Callable[[Job], Result],
        jobs: Sequence[Job],
        consume: Callable[[Job, Result], None] = lambda job, result: None,
    ) -> None:
        """Work on the jobs in parallel, and consume the results one at a time, in order."""
        with self:
            run_in_order(work, jobs, consume, self.threads)

    def map(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        results: list[Result] = []
        self.run(work, jobs, lambda _, result: results.append(result))
        return results

    def total(self, work: Callable[[Job], Sequence[Any]], jobs: Sequence[Job]) -> list[Any]:
        """The sums, term by term and in a fixed order, of what the jobs return."""
        sums: list[Any] = []

        def add(_: Job, terms: Sequence[Any]) -> None:
            sums[:] = [a + b for a, b in zip(sums, terms, strict=True)] if sums else terms

        self.run(work, jobs, add)
        return sums

    def cholesky(self, matrix: Floats) -> Floats:
        """The lower factor. Raises `numpy.linalg.LinAlgError` unless positive definite."""
        if self.device is not None:
            return self._factorise(self.arrays().cholesky, matrix)
        factor = np.zeros(matrix.shape, matrix.dtype)
        with self:
            for start in range(0, len(matrix), _CHOLESKY_BLOCK):
                self._cholesky_columns(matrix, factor, start)
        return factor

    def _cholesky_columns(self, matrix: Floats, factor: Floats, start: int) -> None:
        """Fill in one block of columns from those to its left, each block of rows on a thread."""
        own = slice(start, start + _CHOLESKY_BLOCK)
        known = factor[own, :start].T
        factor[own, own] = corner = Arrays().cholesky(matrix[own, own] - known.T @ known)

        def fill(top: int) -> None:
            rows = slice(top, top + _CHOLESKY_BLOCK)
            rest = matrix[rows, own] - factor[rows, :start] @ known
            factor[rows, own] = solve_triangular(corner, rest.T, lower=True, check_finite=False).T

        self.run(fill, range(own.stop, len(matrix), _CHOLESKY_BLOCK))

    def eigh(self, matrix: Floats) -> tuple[Floats, Floats]:
        return self._factorise(self.arrays().eigh, matrix)

    def svd(self, matrix: Floats) -> tuple[Floats, Floats, Floats]:
        return self._factorise(lambda values: np.linalg.svd(values, full_matrices=False), matrix)

    def _factorise(self, method: Callable[[Floats], Result], matrix: Floats) -> Result:
        def call() -> Result:
            with self:
                return method(matrix)

        return call() if len(matrix) <= _QUICK_FACTORISATION else interruptibly(call)

    @property
    def spare(self) -> int:
        """What a step may plan to use: the budget, less the threads' tiles and what is held.

        Within `holding` it is half of that, since what a step frees may stay resident.
        """
        room, held = self.memory - self._tile_bytes, _held.get()
        return max(1, (room - held) // 2) if held else room

    @property
    def _tile_bytes(self) -> int:
        return min(self.memory // 2, self.threads * _BYTES_PER_THREAD)

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Take bytes from the budget of every runtime within, for a job of many steps."""
        token = _held.set(_held.get() + size)
        try:
            yield
        finally:
            _held.reset(token)

    def require(self, size: float, job: str, remedy: str = "") -> None:
        """Refuse a job that needs `size` bytes besides its tiles, if they exceed the budget."""
        needed = size + _held.get() + max(self._tile_bytes, _BYTES_PER_THREAD)
        if needed > self.memory:
            room = format_size(self.memory)
            cause = f"memory_limit is {room}. Raise memory_limit"
            if self.memory < self.limit:
                cause = (
                    f"half of the card's free memory is {room}. Free more, or leave device unset"
                )
            raise MemoryError(f"{job} needs {format_size(needed)}, but {cause}{remedy}.")

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Callable[[float], None]]:
        """A function that takes the fraction done. Only the outermost task shows a bar."""
        if not (self.verbose and _one_bar.acquire(blocking=False)):
            yield lambda fraction: None
            return
        try:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            with Progress(console=console, transient=console.is_terminal) as bars:
                task = bars.add_task(label, total=1.0)
                yield lambda fraction: bars.update(task, completed=min(1.0, max(0.0, fraction)))
                bars.update(task, completed=1.0)
        finally:
            _one_bar.release()
