"""Amounts of memory: reading, printing, and the default budget."""

from __future__ import annotations

import ctypes
import functools
import numbers
import os
import platform
import re
from pathlib import Path

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@functools.cache
def default_budget() -> int:
    """Half of the machine's or the container's memory; 4 GB where the system does not say."""
    if not hasattr(os, "sysconf"):
        return 4 * 10**9
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(total, int(limit) if limit.isdigit() else total) // 2


def parse_size(size: object) -> int:
    """Bytes, from a number of bytes or a text such as "500MB" or "2 GiB"."""
    if isinstance(size, str):
        match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(i?)b?", size.strip().lower())
        if match:
            size = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]]
    if isinstance(size, numbers.Real) and not isinstance(size, bool) and 1 <= float(size) < 1e30:
        return int(float(size))
    raise ValueError(
        f"memory_limit must be a number of bytes or a text such as '2GB', not {size!r}."
    )


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


@functools.cache
def reuse_freed_memory() -> None:
    """Let glibc keep up to 64 MB of freed memory, as it does once it has freed a large block.

    Until then, and always in a Dask worker, it hands freed tiles back to the system. Faulting the
    pages in again can take longer than computing the tile.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**26)
        libc.mallopt(mmap_threshold, 2**25)
