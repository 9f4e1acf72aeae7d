"""The length of the searches for a kernel in the tests. See `conftest.py`."""

import contextlib
from unittest import mock

from gramian.auto.selection import kernel
from gramian.fitting import leave_one_out, process_search
from gramian.learning import draws, search

FEW_STEPS = 8


class _BriefSearch(search.KernelSearch):
    def minimise(self, starts, blocks, steps, optimizer=None):
        """It counts as settled, or every fit would warn."""
        return super().minimise(starts, blocks, 3, optimizer)._replace(settled=True)


# Each stage of a search still runs, but on less.
_SHORT = {
    # A Gaussian process keeps its first smoothness, takes three steps and makes two draws.
    (process_search, "KernelSearch"): _BriefSearch,
    (process_search, "_OTHERS"): (),
    (process_search, "_BLOCKS"): 2,
    (draws, "_DRAWS"): 2,
    (draws, "_GRADIENTS"): 4,
    # KernelRidgeCV tries one lengthscale besides its first.
    (leave_one_out, "_POWERS"): (0, 2),
}
_FULL = {place: getattr(*place) for place in [*_SHORT, (kernel, "_STEPS")]}


@contextlib.contextmanager
def search_steps(steps):
    """Searches are short, and an Auto model's takes at most so many steps. None is a user's."""
    short = _SHORT | {(kernel, "_STEPS"): (steps,) * len(kernel._STEPS)}
    with contextlib.ExitStack() as patches:
        for place, value in (_FULL if steps is None else short).items():
            patches.enter_context(mock.patch.object(*place, value))
        yield
