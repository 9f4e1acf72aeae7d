"""The array operations on a PyTorch device. Importing this module imports PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian.compiler.arrays import Array, Floats, Indices
from gramian.compiler.plain_arrays import PlainArrays

try:
    import torch
except ImportError as error:
    raise ImportError(
        "device= needs PyTorch, which is not installed. Install Gramian's 'gpu' extra, or leave "
        "device unset to run on the CPU."
    ) from error

# So many host threads may feed a card. Tiles are sized for all of them whatever the number in use,
# so that results repeat.
MOST_THREADS = 4
# A composite kernel holds a few tiles at once, and each formula makes a few temporaries. Together
# they take at most half the budget, which is itself at most half of a card's free memory.
_TILES_AT_ONCE = 16 * MOST_THREADS
_LARGEST_SIDE = 8192


def usable_device(device: Any) -> Any:
    """The `torch.device` that was asked for, or an error that says why there is none."""
    try:
        device = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device={device!r} is not a device: use 'cpu' or 'cuda'.") from error
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"device={str(device)!r} is not supported: use 'cpu' or 'cuda'.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={str(device)!r}, but PyTorch finds {torch.cuda.device_count()} CUDA cards. "
            "Check the driver and that PyTorch is a CUDA build, or leave device unset."
        )
    if device.type == "cuda" and device.index is None:
        # Each thread has a current card of its own, and before version 2.5 PyTorch asks for one.
        return torch.device("cuda", torch.cuda.current_device())
    return device


def free_memory(device: Any) -> int | None:
    """Free bytes on a card; None where the device shares the host's memory."""
    if device.type != "cuda":
        return None
    # The driver counts as taken what PyTorch keeps from earlier fits, ready to be used again.
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + cached)


class TorchArrays(PlainArrays):
    """Tensors that stay on the device; only vectors and small matrices cross to the host."""

    on_host = False

    def __init__(self, device: Any, single: bool, memory: int) -> None:
        # TF32 keeps ten bits of a product, which ruins distances. Such switches belong to the whole
        # program, so they are left alone: where one is on, tiles are float64, which none touches.
        super().__init__(single and not _products_are_coarse(device))
        self.device = device
        self._dtype = torch.float32 if self.single else torch.float64
        if device.type == "cuda":
            side = int((memory / 2 / (8 * _TILES_AT_ONCE)) ** 0.5)
            self.tile_side = max(128, min(_LARGEST_SIDE, side - side % 128))

    @property
    def xp(self) -> Any:
        return torch

    def put(self, values: Any) -> Array:
        return self._tensor(values, self._dtype)

    def _tensor(self, values: Any, dtype: Any) -> Array:
        if not isinstance(values, torch.Tensor):
            host = np.require(values, requirements=["C", "W"])
            # A reversed axis of length 1 counts as contiguous, but PyTorch refuses its stride.
            values = torch.from_numpy(host.copy() if min(host.strides, default=0) < 0 else host)
        return values.to(self.device, dtype)

    def get(self, array: Array) -> Floats:
        return np.asarray(array.cpu().numpy() if isinstance(array, torch.Tensor) else array)

    def empty(self, rows: int, columns: int) -> Array:
        return torch.empty((rows, columns), dtype=self._dtype, device=self.device)

    def gather(self, matrix: Array, rows: Indices, columns: Indices) -> Array:
        return matrix[self._tensor(rows, torch.int64)[:, None], self._tensor(columns, torch.int64)]

    def vectors(self, values: Floats) -> Array:
        return self._tensor(values, torch.float64)

    def times(self, tile: Array, vectors: Array, transposed: bool = False) -> Array:
        return vectors @ (tile if transposed else tile.T).to(torch.float64)

    def cholesky(self, matrix: Floats) -> Floats:
        factor, failed = torch.linalg.cholesky_ex(self.vectors(matrix))
        if failed:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        return self.get(factor)

    def eigh(self, matrix: Floats) -> tuple[Floats, Floats]:
        values, vectors = torch.linalg.eigh(self.vectors(matrix))
        return self.get(values)[::-1], self.get(vectors)[:, ::-1]

    def invert_lower(self, factor: Floats) -> Floats:
        identity = torch.eye(len(factor), dtype=torch.float64, device=self.device)
        return self.get(torch.linalg.solve_triangular(self.vectors(factor), identity, upper=False))


def _products_are_coarse(device: Any) -> bool:
    """Whether the program has let PyTorch multiply float32 matrices in fewer bits."""
    if torch.is_autocast_enabled(device.type):
        return True
    backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    # Newer versions have a switch for each back end, and may refuse to answer for the old one.
    precision = getattr(getattr(backend, "matmul", None), "fp32_precision", None)
    return (precision or torch.get_float32_matmul_precision()) not in ("none", "ieee", "highest")
