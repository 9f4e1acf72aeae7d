"""Moved to `split`."""

from gramian.auto.split import held_out_positions

__all__ = ["held_out_positions"]
