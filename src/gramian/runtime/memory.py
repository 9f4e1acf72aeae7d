"""Amounts of memory: reading, printing, and the default budget."""

from __future__ import annotations

import ctypes
import functools
import numbers
import os
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_ROOT = Path("/")


@functools.cache
def default_budget() -> int:
    """Half of the memory that this process may use."""
    if sys.platform == "win32":
        return _windows_memory() // 2
    import resource

    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits = installed, *ulimits, *_cgroup_limits(), _slurm_limit()
    return min(limit for limit in limits if limit > 0) // 2


def _cgroup_limits() -> Iterator[int]:
    """Those of the process's control groups and all their parents, in version 1 and 2.

    A container sees its own group at the top of the tree, and a batch job further down.
    """
    for line in ["0::/", "0:memory:/", *_text(_ROOT / "proc/self/cgroup").splitlines()]:
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                yield _count(_text(_ROOT / "sys/fs/cgroup" / controllers / folder / name))


def _slurm_limit() -> int:
    """Slurm may watch a job's memory without a control group. It counts in MiB."""
    names = "MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"
    node, each, cpus = (_count(os.environ.get(f"SLURM_{name}", "")) for name in names)
    return (node or each * cpus) * 2**20


def _windows_memory() -> int:
    # A MEMORYSTATUSEX starts with its own size, and its second 8 bytes are the installed memory.
    status = ctypes.create_string_buffer(struct.pack("<I", 64), 64)
    ctypes.CDLL("kernel32").GlobalMemoryStatusEx(status)
    return int(struct.unpack_from("<Q", status, 8)[0])


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace").strip()
    except OSError:
        return ""


def _count(text: str) -> int:
    return int(text) if text.isdecimal() else 0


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
