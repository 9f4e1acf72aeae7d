"""The stored estimators, other than support vector machines and Auto models."""

from __future__ import annotations

from collections.abc import Sequence

from gramian.files.schema.steps import Step, add
from gramian.files.schema.stored import Chain, Estimator, Record


def kernel_estimator(
    home: str,
    arguments: str,
    fitted: str,
    steps: Sequence[Step] = (),
    since: int = 1,
    kind: type[Estimator] = Estimator,
) -> Estimator:
    return kind(
        f"estimators.{home}",
        "kernel gamma degree coef0 rank landmarks n_jobs memory_limit device random_state verbose "
        + arguments,
        steps,
        since,
        fitted="n_features_in_? feature_names_in_? kernel_ kernel_from_data_ gamma_ "
        "training_digests_ function_ plan_ " + fitted,
    )


TYPES: dict[str, Record] = {
    "sklearn.Pipeline": Chain(
        "sklearn.pipeline.Pipeline", "steps transform_input memory verbose", since=3
    ),
    "TableEncoder": Estimator(
        "estimators.table_encoder.TableEncoder",
        "",
        since=3,
        fitted="n_features_in_ feature_names_in_? encoder_:_encoder strings_:_strings",
    ),
    "KernelRidge": kernel_estimator(
        "ridge.KernelRidge",
        "fit_intercept kernel_params alpha loss epsilon cells tol max_iter",
        "n_iter_",
        [add(3, cells=None)],
    ),
    "KernelRidgeCV": kernel_estimator(
        "ridge.KernelRidgeCV",
        "fit_intercept kernel_params alphas",
        "alphas_ loo_errors_ alpha_ best_score_ loo_residuals_",
    ),
    "KernelRidgeClassifier": kernel_estimator(
        "ridge.KernelRidgeClassifier",
        "fit_intercept kernel_params alpha class_weight cells tol max_iter",
        "classes_ n_iter_",
        [add(3, cells=None)],
    ),
    "KernelLogisticRegression": kernel_estimator(
        "logistic.KernelLogisticRegression",
        "fit_intercept kernel_params C class_weight cells tol max_iter",
        "classes_ n_iter_",
        [add(3, cells=None)],
        since=2,
    ),
    "KernelTweedieRegressor": kernel_estimator(
        "tweedie.KernelTweedieRegressor",
        "fit_intercept kernel_params power alpha cells tol max_iter",
        "n_iter_",
        since=3,
    ),
    "GaussianProcessRegressor": kernel_estimator(
        "gaussian_process.GaussianProcessRegressor",
        "alpha optimizer n_restarts_optimizer normalize_y fit_intercept fixed n_targets "
        "copy_X_train cells",
        "scale_ _white _intercepted _draws _table_encoder? _alpha? _weights? _targets? _variance?",
        [add(3, _draws=(), cells=None)],
        since=2,
    ),
    "GaussianProcessClassifier": kernel_estimator(
        "process_classifier.GaussianProcessClassifier",
        "optimizer n_restarts_optimizer fit_intercept fixed copy_X_train max_iter_predict",
        "classes_ scale_ _white _intercepted _table_encoder? _targets? _scores? _variances?",
        since=3,
    ),
    "KernelFDA": kernel_estimator(
        "fisher.KernelFDA",
        "n_components alpha tol max_iter kernel_params",
        "classes_ priors_ _offsets _projection fisher_ratios_ explained_variance_ratio_ n_iter_",
    ),
    "KernelCCA": kernel_estimator(
        "cca.KernelCCA", "n_components kernel_y alpha", "kernel_y_ function_y_ correlations_"
    ),
    "KernelPCA": kernel_estimator(
        "pca.KernelPCA",
        "n_components kernel_params remove_zero_eig tol max_iter eigen_solver iterated_power "
        "copy_X fit_inverse_transform alpha",
        "_mean_coef eigenvalues_ kernel_mean_ explained_variance_ explained_variance_ratio_ "
        "n_iter_",
    ),
    "Nystroem": kernel_estimator(
        "nystroem.Nystroem", "n_components kernel_params", "component_indices_"
    ),
}
