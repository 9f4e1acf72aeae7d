"""Traced formulas and metrics, and their back ends: NumPy, PyTorch and LLVM."""
