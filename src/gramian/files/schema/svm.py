"""The stored support vector machines."""

from __future__ import annotations

from gramian.files.schema.estimators import kernel_estimator
from gramian.files.schema.stored import Record, Searching

_SVM = "tol max_iter shrinking cache_size"
_SVC = f"{_SVM} probability class_weight decision_function_shape break_ties"
_SOLVED = "dual_coef_ n_support_ n_iter_ support_ intercept_ shape_fit_ fit_status_"
_VOTING = f"{_SOLVED} classes_ class_weight_ probA_ probB_"
_TUNED = "Cs gammas kernels cv scoring"
_SEARCHED = "cv_results_ best_index_ best_params_ best_score_ n_splits_ C_"

TYPES: dict[str, Record] = {
    "SVC": kernel_estimator("svm.svc.SVC", f"{_SVC} C", _VOTING),
    "NuSVC": kernel_estimator("svm.svc.NuSVC", f"{_SVC} nu", _VOTING),
    "SVR": kernel_estimator("svm.svr.SVR", f"{_SVM} C epsilon", _SOLVED),
    "NuSVR": kernel_estimator("svm.svr.NuSVR", f"{_SVM} nu C", _SOLVED),
    "OneClassSVM": kernel_estimator("svm.svr.OneClassSVM", f"{_SVM} nu", f"{_SOLVED} offset_"),
    "SVCCV": kernel_estimator(
        "svm.tuned.SVCCV", f"{_SVC} {_TUNED}", f"{_VOTING} {_SEARCHED}", since=2, kind=Searching
    ),
    "SVRCV": kernel_estimator(
        "svm.tuned.SVRCV",
        f"{_SVM} epsilon {_TUNED}",
        f"{_SOLVED} {_SEARCHED}",
        since=2,
        kind=Searching,
    ),
}
