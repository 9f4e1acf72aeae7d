"""Threads, the memory budget, compiled tile operations and array back ends."""

from gramian.compiler.arrays import Array, Arrays, Floats, Indices
from gramian.runtime.resources import Runtime

__all__ = ["Array", "Arrays", "Floats", "Indices", "Runtime"]
