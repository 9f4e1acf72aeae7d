"""The non-negative weights of a sum that align it best with the targets.

Cortes, Mohri and Rostamizadeh, "Algorithms for learning kernels based on centered alignment"
(2012).
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import scipy.optimize

from gramian.data.rows import Rows
from gramian.gram import KernelGram
from gramian.kernels import Kernel
from gramian.kernels.algebra import Scaled, Sum
from gramian.learning.parameters import Parameters
from gramian.runtime import Floats, Indices, Runtime

# Terms with fixed weights keep at least this share of the sum, so that the others stay finite.
_LEAST_SHARE = 1e-6


def align(
    start: Parameters, rows: Rows, targets: Floats, batches: Sequence[Indices], runtime: Runtime
) -> Kernel:
    """Maximise <K, y y'> / |K| over centred matrices, which is min |K - y y'| with weights >= 0."""
    terms = start.kernel.kernels if isinstance(start.kernel, Sum) else ()
    names = {id(node): name for name, (node, _) in start.kernel._slots().items()}
    free = [term for term in terms if isinstance(term, Scaled) and names[id(term)] in start.free]
    if not free:
        raise ValueError(
            f'The objective "alignment" learns the weights of a sum, but {start.kernel} has no '
            'free ones. Add kernels together, or use "leave_one_out".'
        )
    held = [term for term in terms if not any(term is other for other in free)]
    parts = [term.kernel for term in free] + ([Sum.of(*held)] if held else [])
    size = len(batches[0])
    runtime.require(
        8 * (len(parts) + 2) * size**2, f"Aligning {len(parts)} kernels", " or lower batch_size"
    )

    products, matches, traces = np.zeros((len(parts),) * 2), *np.zeros((2, len(parts)))
    matrices = np.empty((len(parts), size, size))
    with runtime.progress("Learning the kernel") as report:
        for done, batch in enumerate(batches):
            for part, matrix in zip(parts, matrices, strict=True):
                matrix[:] = KernelGram(part, rows[batch], None, runtime).block()
                matrix -= matrix[0, 0]
                matrix -= matrix.mean(axis=0)
                matrix -= matrix.mean(axis=1, keepdims=True)
            flat = matrices.reshape(len(parts), -1)
            products += flat @ flat.T
            matches += (matrices @ targets[batch] * targets[batch]).sum(axis=(1, 2))
            traces += np.trace(matrices, axis1=1, axis2=2)
            report(done / len(batches))

    weights = _non_negative(products, matches)
    if not weights @ traces > 0:
        warnings.warn("No term is aligned with y, so the weights are unchanged.", stacklevel=3)
        return start.kernel
    if held:
        least = _LEAST_SHARE * (weights @ traces) / (traces[-1] or weights @ traces)
        weights /= max(weights[-1], least)
    else:
        weights *= traces @ [term.weight for term in free] / (weights @ traces)
    return start.kernel.replace(**{names[id(t)]: w for t, w in zip(free, weights, strict=False)})


def _non_negative(products: Floats, matches: Floats) -> Floats:
    """The minimiser of v' products v - 2 v' matches over v >= 0."""
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, np.inf)
    root = np.linalg.cholesky(products / np.outer(norms, norms) + 1e-10 * np.eye(len(norms)))
    weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, matches / norms))[0]
    return np.asarray(weights / norms)
