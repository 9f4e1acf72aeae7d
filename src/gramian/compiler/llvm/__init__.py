"""Machine code for sums of formulas of distances, written for this processor when first needed.

A matrix is worked in blocks that stay in the first-level cache. Each block passes through a tape
of small routines, its steps: distances, a formula, and a use such as a product. One call runs a
tape over many blocks, without the GIL. Steps compile in milliseconds and are shared by all kernels,
so nothing is kept on disk. Importing the modules of this package imports LLVM.
"""
