"""What holds for every test.

The Auto models, the Gaussian processes and `KernelRidgeCV` search only briefly for their kernels
here, since most tests ask little of their accuracy. A test that depends on the search is marked
`full_search`, and a shared fixture that does fits its model inside `search_steps(None)`. Each file
runs on one worker, so a fixture of module scope is made once.
"""

import gc
import os
import signal

import pytest

# Idle threads of OpenBLAS and OpenMP would spin on the core that another worker needs. The
# libraries read these settings as they load, and keep their number of threads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

from search_length import FEW_STEPS, search_steps


def pytest_collection_finish():
    """Spare each later collection of garbage a walk over all that the imports have made."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def heeds_ctrl_c():
    """A process that a script starts in the background ignores SIGINT, and so do its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def short_search():
    with search_steps(FEW_STEPS):
        yield


@pytest.fixture(autouse=True)
def marked_search(request):
    """This comes after the shared fixtures, so no test's mark changes the models that they hold."""
    with search_steps(None if request.node.get_closest_marker("full_search") else FEW_STEPS):
        yield
