"""Certificates for fitted models, and the bounds behind them as plain functions."""

from gramian.bounds.certificate import Certificate
from gramian.bounds.certification import certify
from gramian.bounds.complexity import (
    kernel_complexity,
    rademacher_bound,
    rademacher_complexity,
    trace_bound,
)
from gramian.bounds.conformal import conformal_radius
from gramian.bounds.margins import compression_bound, margin_bound, pac_bayes_bound
from gramian.bounds.tails import (
    betting_bound,
    clipped_rmse_bound,
    clopper_pearson,
    kl_inverse,
    mean_deviation_bound,
    refit_bound,
)

__all__ = [
    "Certificate",
    "betting_bound",
    "certify",
    "clipped_rmse_bound",
    "clopper_pearson",
    "compression_bound",
    "conformal_radius",
    "kernel_complexity",
    "kl_inverse",
    "margin_bound",
    "mean_deviation_bound",
    "pac_bayes_bound",
    "rademacher_bound",
    "rademacher_complexity",
    "refit_bound",
    "trace_bound",
]
