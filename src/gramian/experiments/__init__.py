"""Which experiments to run next."""

from gramian.experiments.suggestion import suggest

__all__ = ["suggest"]
