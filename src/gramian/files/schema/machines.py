"""Stored types: support vector machines and maps of rows."""

from __future__ import annotations

import numbers
from typing import Any

from gramian.files.schema.ridge import kernel_estimator
from gramian.files.schema.stored import Estimator, Fields, Record

_SVM = "tol max_iter shrinking cache_size"
_SVC = f"{_SVM} probability class_weight decision_function_shape break_ties"
_SOLVED = "dual_coef_ n_support_ n_iter_ support_ intercept_ shape_fit_ fit_status_"
_VOTING = f"{_SOLVED} classes_ class_weight_ probA_ probB_"
_TUNED = "Cs gammas kernels cv scoring"
_SEARCHED = "cv_results_ best_index_ best_params_ best_score_ n_splits_ C_"


class _TunedRecord(Estimator):
    """A splitter or a scorer of scikit-learn is code, so a file holds only its description."""

    def fields_of(self, value: Any) -> Fields:
        fields = super().fields_of(value)
        if not isinstance(value.cv, numbers.Integral | list | tuple | str | None):
            fields["cv"] = _described(value.cv)
        scoring = value.scoring
        if callable(scoring) or (
            isinstance(scoring, dict) and any(map(callable, scoring.values()))
        ):
            fields["scoring"] = _described(scoring)
        return fields


def _described(code: Any) -> str:
    return f"{getattr(code, '__name__', None) or repr(code)}, which was not saved"


def _search(home: str, arguments: str, fitted: str) -> Estimator:
    plain = kernel_estimator(home, f"{arguments} {_TUNED}", f"{fitted} {_SEARCHED}", steps=())
    return _TunedRecord(plain.home, plain.fields, plain.steps, plain.fitted)


TYPES: dict[str, Record] = {
    "SVC": kernel_estimator("svc.SVC", f"{_SVC} C", _VOTING),
    "NuSVC": kernel_estimator("svc.NuSVC", f"{_SVC} nu", _VOTING),
    "SVR": kernel_estimator("svr.SVR", f"{_SVM} C epsilon", _SOLVED),
    "NuSVR": kernel_estimator("svr.NuSVR", f"{_SVM} nu C", _SOLVED),
    "SVCCV": _search("tuned.SVCCV", _SVC, _VOTING),
    "SVRCV": _search("tuned.SVRCV", f"{_SVM} epsilon", _SOLVED),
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
