"""scikit-learn estimators: each checks its input, resolves the kernel and calls a solver."""

from gramian.estimators.cca import KernelCCA
from gramian.estimators.fisher import KernelFDA
from gramian.estimators.gaussian_process import GaussianProcessRegressor
from gramian.estimators.logistic import KernelLogisticRegression
from gramian.estimators.nystroem import Nystroem
from gramian.estimators.pca import KernelPCA
from gramian.estimators.process_classifier import GaussianProcessClassifier
from gramian.estimators.ridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV
from gramian.estimators.svm.linear import LinearSVC, LinearSVR
from gramian.estimators.svm.svc import SVC, NuSVC
from gramian.estimators.svm.svr import SVR, NuSVR, OneClassSVM
from gramian.estimators.svm.tuned import SVCCV, SVRCV
from gramian.estimators.table_encoder import TableEncoder
from gramian.estimators.tweedie import KernelTweedieRegressor

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "KernelCCA",
    "KernelFDA",
    "KernelLogisticRegression",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "KernelTweedieRegressor",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "TableEncoder",
]
