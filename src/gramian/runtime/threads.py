"""One pool of threads for the process, with BLAS held to one thread while we compute."""

from __future__ import annotations

import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


@functools.cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def allowed_threads() -> int:
    """The cores this process may use. Worker pools state their share in OMP_NUM_THREADS."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(_cores(), int(share)) if share.isdigit() and int(share) > 0 else _cores()


class _Pool:
    """Daemon threads, so that an interrupted program exits without waiting for them."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def submit(self, task: Callable[[], None], copies: int) -> None:
        with self._lock:
            for _ in range(self._size, copies):
                threading.Thread(target=self._serve, name="gramian", daemon=True).start()
            self._size = max(self._size, copies)
        for _ in range(copies):
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


class _SerialBlas:
    """Holds every loaded BLAS to one thread for as long as any caller is inside.

    Our own threads do the parallel work. This also keeps large matrices away from threaded
    LAPACK, where some OpenBLAS builds crash, and makes results independent of the thread count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._before = [library.num_threads for library in _blas_libraries()]
                _set_blas_threads([1] * len(self._before))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                _set_blas_threads(self._before)


@functools.cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        # threadpoolctl 3.8 heeds only the thread that last set the count, but callers take turns.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


_pool = _Pool()
serial_blas = _SerialBlas()
_local = threading.local()


def _reset_after_fork() -> None:
    # The child inherits no threads, and perhaps a lock that one of them held.
    global _pool
    _pool = _Pool()
    serial_blas._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def run_in_order(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    consume: Callable[[Job, Result], None],
    threads: int,
) -> None:
    """Run the jobs on up to `threads` threads, and consume their results in the jobs' order.

    The fixed order makes sums repeat exactly. The caller takes jobs too, so a busy pool delays
    nothing and cannot deadlock. Calls from inside a job run serially.
    """
    if threads == 1 or len(jobs) < 2 or getattr(_local, "in_job", False):
        for job in jobs:
            consume(job, work(job))
        return

    unclaimed = iter(range(len(jobs)))
    waiting: dict[int, Result] = {}
    consumed = 0
    lock = threading.Lock()
    failures: list[BaseException] = []
    finished = threading.Event()

    def take_jobs() -> None:
        nonlocal consumed
        _local.in_job = True
        try:
            for index in unclaimed:
                if failures:
                    return
                result = work(jobs[index])
                with lock:
                    waiting[index] = result
                    while consumed in waiting:
                        consume(jobs[consumed], waiting.pop(consumed))
                        consumed += 1
                    if consumed == len(jobs):
                        finished.set()
        except BaseException as failure:
            failures.append(failure)
            finished.set()
        finally:
            _local.in_job = False

    _pool.submit(take_jobs, min(threads, len(jobs)) - 1)
    take_jobs()
    while not finished.wait(0.2):  # Short waits let Ctrl-C through on every platform.
        pass
    if failures:
        raise failures[0]


def interruptibly(call: Callable[[], Result]) -> Result:
    """Make one long native call aside, so that Ctrl-C need not wait for it to return."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as failure:
            outcome.set_exception(failure)

    thread = threading.Thread(target=run, name="gramian", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.2)
    return outcome.result()
