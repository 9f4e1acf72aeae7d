"""The length of an Auto model's kernel search in the tests. See `conftest.py`."""

from unittest import mock

from gramian.auto import kernel

FEW_STEPS = 8
_ALL_STEPS = kernel._STEPS


def search_steps(steps):
    """A context in which a search takes at most so many steps, or with None as many as a user's."""
    schedule = _ALL_STEPS if steps is None else (steps,) * len(_ALL_STEPS)
    return mock.patch.object(kernel, "_STEPS", schedule)
