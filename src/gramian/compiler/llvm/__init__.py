"""Machine code for sums of formulas of distances, written for this processor when first needed.

A matrix is worked in blocks that stay in the first-level cache. Each block passes through a tape
of small routines, its steps: distances, a formula, and a use such as a product. One call runs a
tape over many blocks, without the GIL. Steps are shared by all kernels, and kept on disk.
Every module here but `code` and `maths` imports LLVM.
"""
