"""The stored support vector machines."""

from __future__ import annotations

from gramian.files.schema.estimators import kernel_estimator
from gramian.files.schema.steps import when_fitted
from gramian.files.schema.stored import Estimator, Record, Searching

_SVM = "tol max_iter shrinking cache_size"
_SVC = f"{_SVM} probability class_weight decision_function_shape break_ties"
_SOLVED = "dual_coef_ n_support_ n_iter_ support_ intercept_ shape_fit_ fit_status_"
_VOTING = f"{_SOLVED} classes_ class_weight_ probA_ probB_"
_TUNED = "Cs gammas kernels cv scoring"
_LINEAR = (
    "n_jobs memory_limit random_state verbose dual tol C fit_intercept intercept_scaling max_iter "
    "loss"
)
_WEIGHED = (
    "n_features_in_ feature_names_in_? kernel_ kernel_from_data_ gamma_ training_digests_ "
    "function_ plan_ n_iter_"
)
_SEARCHED = "cv_results_ best_index_ best_params_ best_score_ n_splits_ C_"

TYPES: dict[str, Record] = {
    "SVC": kernel_estimator("svm.svc.SVC", f"{_SVC} C", _VOTING),
    "NuSVC": kernel_estimator("svm.svc.NuSVC", f"{_SVC} nu", _VOTING),
    "SVR": kernel_estimator("svm.svr.SVR", f"{_SVM} C epsilon", _SOLVED),
    "NuSVR": kernel_estimator("svm.svr.NuSVR", f"{_SVM} nu C", _SOLVED),
    "OneClassSVM": kernel_estimator("svm.svr.OneClassSVM", f"{_SVM} nu", f"{_SOLVED} offset_"),
    "LinearSVC": Estimator(
        "estimators.svm.linear.LinearSVC",
        f"{_LINEAR} penalty multi_class class_weight",
        since=3,
        fitted=f"{_WEIGHED} classes_",
    ),
    "LinearSVR": Estimator(
        "estimators.svm.linear.LinearSVR", f"{_LINEAR} epsilon", since=3, fitted=_WEIGHED
    ),
    "SVCCV": kernel_estimator(
        "svm.tuned.SVCCV", f"{_SVC} {_TUNED}", f"{_VOTING} {_SEARCHED}", since=2, kind=Searching
    ),
    "SVRCV": kernel_estimator(
        "svm.tuned.SVRCV",
        f"{_SVM} epsilon {_TUNED}",
        f"{_SOLVED} {_SEARCHED} epsilon_",
        [when_fitted(3, lambda fields: fields | {"epsilon_": fields["epsilon"]})],
        since=2,
        kind=Searching,
    ),
}
