"""Moved to `gramian.data.cautions`."""

from gramian.data.cautions import warn

__all__ = ["warn"]
