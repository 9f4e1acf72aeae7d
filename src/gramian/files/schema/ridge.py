"""Stored types: functions, and the estimators that solve least squares."""

from __future__ import annotations

from gramian.files.schema.stored import Estimator, Record, Step, unchanged


def kernel_estimator(
    home: str, arguments: str, fitted: str, steps: tuple[Step, ...] = (unchanged,)
) -> Estimator:
    return Estimator(
        f"estimators.{home}",
        "kernel gamma degree coef0 rank landmarks n_jobs memory_limit device random_state verbose "
        + arguments,
        steps,
        "n_features_in_? feature_names_in_? kernel_ kernel_from_data_ gamma_ training_digests_ "
        "function_ plan_ " + fitted,
    )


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
    **{
        f"sklearn.{name}": Record(f"sklearn.gaussian_process.kernels.{name}", fields, ())
        for name, fields in _FOREIGN.items()
    },
    "Function": Record("rkhs.function.Function", "kernel centers coef intercept weights single"),
    "Variance": Record("estimators.variance.Variance", "function", ()),
    "Mercer": Record("rkhs.distributions.Mercer", "eigenvalues eigenfunctions"),
    "Plan": Record("solvers.plan.Plan", "solver precision converged iterations rank trace_error"),
    "KernelRidge": kernel_estimator(
        "ridge.KernelRidge",
        "fit_intercept kernel_params alpha loss epsilon tol max_iter",
        "n_iter_",
    ),
    "KernelRidgeCV": kernel_estimator(
        "ridge.KernelRidgeCV",
        "fit_intercept kernel_params alphas",
        "alphas_ loo_errors_ alpha_ best_score_ loo_residuals_",
    ),
    "KernelRidgeClassifier": kernel_estimator(
        "ridge.KernelRidgeClassifier",
        "fit_intercept kernel_params alpha class_weight tol max_iter",
        "classes_ n_iter_",
    ),
    "KernelLogisticRegression": kernel_estimator(
        "logistic.KernelLogisticRegression",
        "fit_intercept kernel_params C class_weight tol max_iter",
        "classes_ n_iter_",
        (),
    ),
    "GaussianProcessRegressor": kernel_estimator(
        "gaussian_process.GaussianProcessRegressor",
        "alpha optimizer n_restarts_optimizer normalize_y fit_intercept fixed n_targets "
        "copy_X_train",
        "scale_ _white _intercepted _alpha? _weights? _targets? _variance?",
        (),
    ),
    "KernelFDA": kernel_estimator(
        "fisher.KernelFDA",
        "n_components alpha tol max_iter kernel_params",
        "classes_ priors_ _offsets _projection fisher_ratios_ explained_variance_ratio_ n_iter_",
    ),
    "KernelCCA": kernel_estimator(
        "cca.KernelCCA", "n_components kernel_y alpha", "kernel_y_ function_y_ correlations_"
    ),
}
