"""The process is left as it was found, and the default budget is what the process may use."""

import functools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gramian.runtime import Runtime, memory, threads

FIT = """
import csv, os, random, signal, sys, warnings
import numpy as np
import gramian as gm
from threadpoolctl import threadpool_info

def state():
    counts = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    return [
        counts, list(warnings.filters), np.geterr(), dict(os.environ), csv.field_size_limit(),
        random.getstate(), np.random.get_state()[1].tolist(), signal.getsignal(signal.SIGINT),
        sys.getrecursionlimit(), sys.getswitchinterval(),
    ]

symbols = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and symbols.append(args[1]))
model, X = gm.AutoClassifier(), np.random.default_rng(0).normal(size=(60, 2))
before = state()
gm.explain(model.fit(X, X[:, 0] > 0), X[:1])
changed = [(old, new) for old, new in zip(before, state()) if old != new]
assert not changed, changed
assert symbols and "mallopt" not in symbols
"""


def test_a_fit_leaves_a_fresh_process_as_it_was():
    done = subprocess.run([sys.executable, "-c", FIT], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]


class Library:
    """A BLAS that does not say whom its limit holds for."""

    num_threads = 4

    def set_num_threads(self, count):
        self.num_threads = count


class OpenMpLibrary(Library, threading.local):
    pass


@pytest.mark.parametrize("kind", [Library, OpenMpLibrary])
def test_blas_has_one_thread_inside_and_the_callers_own_afterwards(kind, monkeypatch):
    library, meeting = kind(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(threads, "_controllers", lambda: [library])
    monkeypatch.setattr(threads, "_libraries", functools.cache(threads._libraries.__wrapped__))
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    runtime = Runtime(2)

    def count(_=None):
        return library.num_threads

    assert runtime.map(lambda _: (meeting.wait(), count())[1], range(2)) == [1, 1]
    assert count() == 4
    # The caller that came first leaves first.
    with ThreadPoolExecutor(1) as other:
        with runtime:
            other.submit(runtime.__enter__).result()
        assert (count(), other.submit(count).result()) == (1 if kind is Library else 4, 1)
        other.submit(runtime.__exit__).result()
        assert (count(), other.submit(count).result()) == (4, 4)


GIB, UNLIMITED = 2**30, 2**63 - 4096
V1 = "sys/fs/cgroup/memory/{}memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({"sys/fs/cgroup/memory.max": GIB}, {}),
        ({"proc/self/cgroup": "4:memory:/docker/1f", V1.format(""): GIB}, {}),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0",
                V1.format("slurm/job_7/step_0/"): UNLIMITED,
                V1.format("slurm/job_7/"): GIB,
            },
            {},
        ),
        (
            {
                "proc/self/cgroup": "0::/system.slice/job:7",
                "sys/fs/cgroup/system.slice/job:7/memory.max": GIB,
                "sys/fs/cgroup/system.slice/memory.max": "max",
            },
            {},
        ),
        ({}, {"SLURM_MEM_PER_NODE": "1024"}),
        ({}, {"SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "4"}),
    ],
)
def test_the_default_budget_is_half_of_the_limit(files, variables, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "environ", variables)
    assert memory.default_budget.__wrapped__() == GIB // 2


def test_windows_is_asked_for_its_memory(monkeypatch):
    class Kernel32:
        def GlobalMemoryStatusEx(self, status):
            assert int.from_bytes(status[:4], "little") == len(status) == 64
            status[8:16] = (24 * GIB).to_bytes(8, "little")

    with monkeypatch.context() as windows:
        windows.setattr(memory.ctypes, "CDLL", {"kernel32": Kernel32()}.get)
        windows.setattr(sys, "platform", "win32")
        budget = memory.default_budget.__wrapped__()
    assert budget == 12 * GIB
