"""Stored types: support vector machines and maps of rows."""

from __future__ import annotations

from gramian.files.schema.ridge import kernel_estimator
from gramian.files.schema.stored import Record

_SVM = "tol max_iter shrinking cache_size"
_SVC = f"{_SVM} probability class_weight decision_function_shape break_ties"
_SOLVED = "dual_coef_ n_support_ n_iter_ support_ intercept_ shape_fit_ fit_status_"
_VOTING = f"{_SOLVED} classes_ class_weight_ probA_ probB_"

TYPES: dict[str, Record] = {
    "SVC": kernel_estimator("svc.SVC", f"{_SVC} C", _VOTING),
    "NuSVC": kernel_estimator("svc.NuSVC", f"{_SVC} nu", _VOTING),
    "SVR": kernel_estimator("svr.SVR", f"{_SVM} C epsilon", _SOLVED),
    "NuSVR": kernel_estimator("svr.NuSVR", f"{_SVM} nu C", _SOLVED),
    "OneClassSVM": kernel_estimator("svr.OneClassSVM", f"{_SVM} nu", f"{_SOLVED} offset_"),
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
