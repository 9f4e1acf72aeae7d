"""The kernels that a search can reach, as a function of how far their parameters have moved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.learning.buffers import Buffers
from gramian.learning.parameters import Parameters
from gramian.runtime import Floats, Indices, Runtime


class BatchGram(NamedTuple):
    """A minibatch's Gram matrix, of which only the lower triangle counts.

    Attributes:
        gradient: From weights W to the derivative of sum(W * matrix) by the moves. It can be called
            once, and does not read `matrix`.
    """

    matrix: Floats
    gradient: Callable[[Floats], Floats]


class KernelFamily(Protocol):
    """Moves of 0 give the kernel to start from. `single` says whether float32 is welcome."""

    rows: Rows
    single: bool

    @property
    def size(self) -> int: ...

    def kernel(self, moves: Floats) -> Kernel: ...

    def gram(self, moves: Floats, batch: Indices, buffers: Buffers) -> BatchGram: ...


@dataclass
class AnyKernel:
    """The family of any kernel, whose own tiles and gradients do the work."""

    parameters: Parameters
    rows: Rows
    runtime: Runtime
    single: bool = False

    @property
    def size(self) -> int:
        return self.parameters.size

    def kernel(self, moves: Floats) -> Kernel:
        return self.parameters.at(moves)

    def gram(self, moves: Floats, batch: Indices, buffers: Buffers) -> BatchGram:
        gram = KernelGram(self.kernel(moves), self.rows[batch], None, self.runtime, self.single)
        return BatchGram(gram.dense(), lambda W: self.parameters.chain(moves, gram.gradient(W)))
