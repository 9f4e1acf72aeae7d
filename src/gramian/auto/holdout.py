"""Moved to `split`."""

from gramian.auto.split import drawn_units

__all__ = ["drawn_units"]
