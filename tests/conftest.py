import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def heeds_ctrl_c():
    """A process that a script starts in the background ignores SIGINT, and so do its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
