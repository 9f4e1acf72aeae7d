"""The stored types that estimators are made of."""

from __future__ import annotations

from gramian.files.schema.steps import add
from gramian.files.schema.stored import Record

# The kernels of scikit-learn that a Gaussian process translates.
_FOREIGN = {
    "ConstantKernel": "constant_value constant_value_bounds",
    "WhiteKernel": "noise_level noise_level_bounds",
    "RBF": "length_scale length_scale_bounds",
    "Matern": "length_scale length_scale_bounds nu",
    "Sum": "k1 k2",
    "Product": "k1 k2",
}

TYPES: dict[str, Record] = {
    "Function": Record("rkhs.function.Function", "kernel centers coef intercept weights single"),
    "CellFunction": Record(
        "rkhs.cells.CellFunction",
        "kernel centers coef intercept weights single partitions",
        since=3,
    ),
    "Partition": Record("rkhs.cells.Partition", "kernel columns tree members bounds", since=3),
    "Tree": Record("solvers.cells.tree.Tree", "columns bands children", since=3),
    "Variance": Record("fitting.variance.Variance", "function", since=2),
    "CellVariance": Record("fitting.cell_variance.CellVariance", "function noise", since=3),
    "Mercer": Record("rkhs.distributions.Mercer", "eigenvalues eigenfunctions"),
    "Plan": Record(
        "solvers.plan.Plan",
        "solver precision converged iterations rank trace_error cells",
        [add(3, cells=0)],
    ),
    "Diagnosis": Record("learning.diagnosis.Diagnosis", "verdict nearest typical"),
    **{
        f"sklearn.{name}": Record(f"sklearn.gaussian_process.kernels.{name}", fields, since=2)
        for name, fields in _FOREIGN.items()
    },
}
