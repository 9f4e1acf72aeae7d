"""One pool of threads for the process, with BLAS held to one thread while we compute."""

from __future__ import annotations

import contextvars
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
# A library, and the count to give back to it.
_Saved = list[tuple[Any, int]]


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
            # The task sees the caller's context variables, NumPy's error state among them.
            self._tasks.put(functools.partial(contextvars.copy_context().run, task))

    def _serve(self) -> None:
        serial_blas.adopt_thread()
        while True:
            self._tasks.get()()


class _Libraries(NamedTuple):
    """By whom a limit holds for: the process, or the thread that set it, as with OpenMP and MKL."""

    of_process: list[Any]
    of_thread: list[Any]


def _controllers() -> list[Any]:
    import scipy.linalg  # noqa: F401  # SciPy may bring a BLAS of its own, which must be found.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _libraries() -> _Libraries:
    found = _Libraries([], [])
    for library in _controllers():
        (found.of_thread if _limits_one_thread(library) else found.of_process).append(library)
    return found


def _limits_one_thread(library: Any) -> bool:
    """It depends on the build, the system and threadpoolctl's version, so it is tried."""
    if getattr(library, "threading_layer", None) in ("pthreads", "disabled", "sequential"):
        return False
    before = library.num_threads
    with ThreadPoolExecutor(1) as other:
        other.submit(_set, library, 2 if before == 1 else 1).result()
    if library.num_threads == before:
        return True
    _set(library, before)
    return False


def _set(library: Any, count: int) -> None:
    # threadpoolctl 3.8 heeds only the thread that last set the count, but callers take turns.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def _hold(libraries: list[Any]) -> _Saved:
    saved = [(library, count) for library in libraries if (count := library.num_threads or 1) > 1]
    for library, _ in saved:
        _set(library, 1)
    return saved


def _give_back(saved: _Saved) -> None:
    for library, count in saved:
        _set(library, count)


class _Caller(threading.local):
    depth = 0
    saved: _Saved


class _SerialBlas:
    """Holds every loaded BLAS to one thread for as long as any caller is inside.

    Our own threads do the parallel work. This also keeps large matrices away from threaded
    LAPACK, where some OpenBLAS builds crash, and makes results independent of the thread count.
    """

    def __init__(self) -> None:
        self._lock, self._caller = threading.Lock(), _Caller()
        self._callers = 0
        self._saved: _Saved = []

    def __enter__(self) -> None:
        if not self._caller.depth:
            with self._lock:
                libraries = _libraries()
                self._caller.saved = _hold(libraries.of_thread)
                if not self._callers:
                    self._saved = _hold(libraries.of_process)
                self._callers += 1
        self._caller.depth += 1

    def __exit__(self, *_: object) -> None:
        self._caller.depth -= 1
        if not self._caller.depth:
            with self._lock:
                _give_back(self._caller.saved)
                self._callers -= 1
                if not self._callers:
                    _give_back(self._saved)

    def adopt_thread(self) -> None:
        """For a thread of our own pool, which works only while some caller is inside."""
        with self._lock:
            _hold(_libraries().of_thread)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self._callers and not self._caller.depth:
            _give_back(self._saved)
        self._callers = min(1, self._caller.depth)


_pool = _Pool()
serial_blas = _SerialBlas()
_local = threading.local()


def _reset_after_fork() -> None:
    # The child inherits no threads, and perhaps a lock that one of them held.
    global _pool
    _pool = _Pool()
    serial_blas.after_fork()
    # Before Python 3.12, a cached property computes under one lock for all instances.
    modules = [module for name, module in sys.modules.items() if name.startswith("gramian.")]
    for kind in (
        own for module in modules for own in vars(module).values() if isinstance(own, type)
    ):
        for member in vars(kind).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def in_job() -> bool:
    return getattr(_local, "in_job", False)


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
    if threads == 1 or len(jobs) < 2 or in_job():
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
