"""Every type that a model file may hold, under the name that it gives it. No other is ever built.

A type whose steps are `()` came with the current format.
"""

from __future__ import annotations

import math

from gramian.files.schema.migrations import classifier_from_1, regressor_from_1
from gramian.files.schema.stored import Estimator, Record, Searching, Step, adding, unchanged

_SVM = "tol max_iter shrinking cache_size"
_SVC = f"{_SVM} probability class_weight decision_function_shape break_ties"
_SOLVED = "dual_coef_ n_support_ n_iter_ support_ intercept_ shape_fit_ fit_status_"
_VOTING = f"{_SOLVED} classes_ class_weight_ probA_ probB_"
_TUNED = "Cs gammas kernels cv scoring"
_SEARCHED = "cv_results_ best_index_ best_params_ best_score_ n_splits_ C_"
# The kernels of scikit-learn that a Gaussian process translates.
_FOREIGN = {
    "ConstantKernel": "constant_value constant_value_bounds",
    "WhiteKernel": "noise_level noise_level_bounds",
    "RBF": "length_scale length_scale_bounds",
    "Matern": "length_scale length_scale_bounds nu",
    "Sum": "k1 k2",
    "Product": "k1 k2",
}


def _kernel_estimator(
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


def _search(home: str, arguments: str, fitted: str) -> Estimator:
    plain = _kernel_estimator(home, f"{arguments} {_TUNED}", f"{fitted} {_SEARCHED}", steps=())
    return Searching(plain.home, plain.fields, plain.steps, plain.fitted)


def _auto_model(home: str, arguments: str, fitted: str, steps: tuple[Step, ...]) -> Estimator:
    return Estimator(
        f"auto.{home}",
        "kernel model holdout delta rank random_state n_jobs memory_limit device verbose "
        "time_limit " + arguments,
        steps,
        "n_features_in_ feature_names_in_? encoder_ training_digests_ choices_ estimator_ kernel_ "
        "diagnosis_ plan_ columns_ feature_importances_ holdout_rows_ certificate_ holdout_scores_ "
        "holdout_groups_ holdout_status_ timed_ background_? _weighted? _latest? " + fitted,
    )


TYPES: dict[str, Record] = {
    # A format 1 column had no rules of its own: every word that can mark a gap did, and levels
    # agreed across all their spellings.
    "Column": Record(
        "data.columns.Column",
        "name kind decimal date_order gaps literal unit width spellings",
        (adding(gaps=(), literal=(), unit=None, width=None, spellings=()),),
    ),
    "Feature": Record(
        "data.features.Feature", "name source view numbers levels position", (adding(position=0),)
    ),
    "Encoder": Record(
        "auto.encoding.Encoder",
        "columns features aligned blocks reading",
        (adding(blocks=(), reading=None),),
    ),
    "ReadOptions": Record(
        "data.origin.ReadOptions",
        "encoding separator decimal date_order na header_line skip_line sheet category",
        (),
    ),
    **{
        f"sklearn.{name}": Record(f"sklearn.gaussian_process.kernels.{name}", fields, ())
        for name, fields in _FOREIGN.items()
    },
    "Function": Record("rkhs.function.Function", "kernel centers coef intercept weights single"),
    "Variance": Record("fitting.variance.Variance", "function", ()),
    "Mercer": Record("rkhs.distributions.Mercer", "eigenvalues eigenfunctions"),
    "Plan": Record("solvers.plan.Plan", "solver precision converged iterations rank trace_error"),
    "KernelRidge": _kernel_estimator(
        "ridge.KernelRidge",
        "fit_intercept kernel_params alpha loss epsilon tol max_iter",
        "n_iter_",
    ),
    "KernelRidgeCV": _kernel_estimator(
        "ridge.KernelRidgeCV",
        "fit_intercept kernel_params alphas",
        "alphas_ loo_errors_ alpha_ best_score_ loo_residuals_",
    ),
    "KernelRidgeClassifier": _kernel_estimator(
        "ridge.KernelRidgeClassifier",
        "fit_intercept kernel_params alpha class_weight tol max_iter",
        "classes_ n_iter_",
    ),
    "KernelLogisticRegression": _kernel_estimator(
        "logistic.KernelLogisticRegression",
        "fit_intercept kernel_params C class_weight tol max_iter",
        "classes_ n_iter_",
        (),
    ),
    "GaussianProcessRegressor": _kernel_estimator(
        "gaussian_process.GaussianProcessRegressor",
        "alpha optimizer n_restarts_optimizer normalize_y fit_intercept fixed n_targets "
        "copy_X_train",
        "scale_ _white _intercepted _alpha? _weights? _targets? _variance?",
        (),
    ),
    "KernelFDA": _kernel_estimator(
        "fisher.KernelFDA",
        "n_components alpha tol max_iter kernel_params",
        "classes_ priors_ _offsets _projection fisher_ratios_ explained_variance_ratio_ n_iter_",
    ),
    "KernelCCA": _kernel_estimator(
        "cca.KernelCCA", "n_components kernel_y alpha", "kernel_y_ function_y_ correlations_"
    ),
    "SVC": _kernel_estimator("svm.svc.SVC", f"{_SVC} C", _VOTING),
    "NuSVC": _kernel_estimator("svm.svc.NuSVC", f"{_SVC} nu", _VOTING),
    "SVR": _kernel_estimator("svm.svr.SVR", f"{_SVM} C epsilon", _SOLVED),
    "NuSVR": _kernel_estimator("svm.svr.NuSVR", f"{_SVM} nu C", _SOLVED),
    "SVCCV": _search("svm.tuned.SVCCV", _SVC, _VOTING),
    "SVRCV": _search("svm.tuned.SVRCV", f"{_SVM} epsilon", _SOLVED),
    "OneClassSVM": _kernel_estimator("svm.svr.OneClassSVM", f"{_SVM} nu", f"{_SOLVED} offset_"),
    "KernelPCA": _kernel_estimator(
        "pca.KernelPCA",
        "n_components kernel_params remove_zero_eig tol max_iter eigen_solver iterated_power "
        "copy_X fit_inverse_transform alpha",
        "_mean_coef eigenvalues_ kernel_mean_ explained_variance_ explained_variance_ratio_ "
        "n_iter_",
    ),
    "Nystroem": _kernel_estimator(
        "nystroem.Nystroem", "n_components kernel_params", "component_indices_"
    ),
    "Diagnosis": Record("learning.diagnosis.Diagnosis", "verdict nearest typical"),
    "Calibration": Record("auto.calibration.Calibration", "knots slopes"),
    "Scale": Record(
        "auto.amounts.Scale",
        "power centre spread reach correction floor",
        (adding(floor=-math.inf),),
    ),
    "Spread": Record(
        "auto.spread.Spread",
        "power floor variance alpha noise noise_range knots below above drift",
        steps=(),
    ),
    "Drift": Record("auto.drift.Drift", "clock start rate", steps=()),
    "AutoRegressor": _auto_model(
        "regressor.AutoRegressor",
        "",
        "believed_ scale_ spread_ left_out_scores_ std_factor_",
        (regressor_from_1,),
    ),
    "Certificate": Record(
        "bounds.certificate.Certificate",
        "bound observed rows delta method assumptions loss coverage vacuous notes details "
        "per_class status positive",
        (adding(status="certificate", positive=None),),
    ),
    "Unseen": Record("auto.unseen.Unseen", "codes probabilities groups weights notes digests", ()),
    "AutoClassifier": _auto_model(
        "classifier.AutoClassifier",
        "class_weight",
        "classes_ calibration_ class_weight_ positive_ threshold_ threshold_aim_ auc_certificate_ "
        "balanced_certificate_ holdout_ out_of_fold_",
        (classifier_from_1,),
    ),
}
