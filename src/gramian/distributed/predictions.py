"""Fitted models on Dask arrays and data frames: lazy answers, and scores summed on the cluster."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import sklearn
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gramian.data.rows import Rows, is_lazy
from gramian.data.table import find_column
from gramian.distributed.inputs import is_frame, partitions, read_shards
from gramian.fitting import inputs
from gramian.runtime import Floats
from gramian.solvers.shards import Batch

Method = TypeVar("Method", bound=Callable[..., Any])


def lazily(method: Method) -> Method:
    """Let a method that answers row by row take a Dask collection, and answer lazily.

    The model's `_example` gives a row, whose answer shows the type and shape of all others.
    """

    @functools.wraps(method)
    def answer(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *args, **options)
        if method.__name__ == "transform":
            require_arrays_out(self)
        if inspect.signature(method).bind(self, X, *args, **options).arguments.get("return_cov"):
            raise ValueError("A covariance cannot be distributed. Use return_std, or X.compute().")
        check_is_fitted(self)
        model = for_workers(self)
        call = functools.partial(_call, model, method.__name__, args, options)
        columns = _columns(model, method.__name__)
        return by_partition(call, _needed(model, X), model._example(), columns)

    return cast(Method, answer)


def _call(model: Any, name: str, args: Any, options: Any, rows: Any) -> Any:
    return getattr(model, name)(rows, *args, **options)


def _columns(model: Any, method: str) -> Any:
    """The names of an answer's columns, or None to number them."""
    if method in ("predict_proba", "predict_log_proba", "predict_set"):
        return model.classes_
    if method == "transform":
        return model.get_feature_names_out()
    return ["lower", "upper"] if method == "predict_interval" else None


def for_workers(model: Any) -> Any:
    """A copy that a later fit cannot change, and that keeps to the one thread of its task."""
    return copy.copy(model).set_params(n_jobs=1, verbose=False)


def require_arrays_out(model: Any) -> None:
    chosen = getattr(model, "_sklearn_output_config", {}).get("transform")
    if (chosen := chosen or sklearn.get_config()["transform_output"]) != "default":
        raise ValueError(
            f"Output as {chosen} would gather every row of the Dask collection. Use "
            "set_output(transform='default'): a Dask frame then gives a Dask frame."
        )


def by_partition(answer: Callable[[Any], Any], X: Any, example: Rows, columns: Any = None) -> Any:
    """The answers, split as X is; a tuple of them if `answer` gives a tuple.

    An array gives an array. A frame gives a series or a frame with its index, as a step of its own
    plan: Dask may order the rows anew for each plan, and only so do the answers follow them.
    """
    import dask
    import dask.array as da

    first = answer(example)
    empties = [own[:0] for own in (first if isinstance(first, tuple) else [first])]
    # As a value of its own, the model is in the graph once, and not once for each partition.
    shared = dask.delayed([answer, empties, columns], traverse=False)
    if is_frame(X):
        metas = [_labelled(empty, X._meta.index, columns) for empty in empties]
        both = X.map_partitions(_answered, shared, meta=metas[0], enforce_metadata=False)
        found = [
            both.map_partitions(operator.getitem, place, meta=meta, enforce_metadata=False)
            for place, meta in enumerate(metas)
        ]
    else:
        blocks = [dask.delayed(_answered)(part, shared) for part in partitions(X)]
        found = [
            da.concatenate(
                [
                    da.from_delayed(block[place], (size, *empty.shape[1:]), meta=empty)
                    for block, size in zip(blocks, X.chunks[0], strict=True)
                ]
            )
            for place, empty in enumerate(empties)
        ]
    return tuple(found) if isinstance(first, tuple) else found[0]


def _answered(part: Any, shared: list[Any]) -> list[Any]:
    answer, empties, columns = shared
    found = answer(part) if part.shape[0] else tuple(empties)
    each = list(found) if isinstance(found, tuple) else [found]
    return [_labelled(own, part.index, columns) for own in each] if hasattr(part, "iloc") else each


def _labelled(values: Any, index: Any, columns: Any) -> Any:
    import pandas as pd

    # Inferred, the type of text would differ between an empty partition and the others.
    dtype = object if values.dtype.kind in "OU" else None
    if values.ndim == 1:
        return pd.Series(values, index, dtype)
    return pd.DataFrame(values, index, columns, dtype)


def _needed(model: Any, X: Any) -> Any:
    """A frame without the columns that the model does not read, so that Dask does not read them."""
    if not (is_frame(X) and X.ndim == 2 and hasattr(model, "feature_names_in_")):
        return X
    labels = {str(label): label for label in X.columns}
    names = model.feature_names_in_
    if hasattr(model, "encoder_"):
        # An exposure that is given by value needs no column.
        exposure = [c.name for c in model._exposure_columns() if c.name in labels]
        names = [*model.encoder_.needed, *exposure]
    return X[[labels[find_column(name, labels)] for name in names]]


class ScoredClassifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, that are predicted rightly."""
        if not is_lazy(X):
            return float(super().score(X, _as_labels(y), sample_weight))
        X = _needed(self, X)
        shards = read_shards(X, y, sample_weight, inputs.read_labels, self._runtime())
        right, weight = shards.total(_hits, for_workers(self))
        return float(right / weight)


class ScoredRegressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the variance that is explained (R squared), averaged over the targets."""
        if not is_lazy(X):
            return float(super().score(X, inputs.read_values(y), sample_weight))
        X = _needed(self, X)
        shards = read_shards(X, y, sample_weight, inputs.read_values, self._runtime())
        # About one of the targets, a constant target's variance is exactly 0.
        origin = shards.take(np.zeros(1, np.intp)).targets.ravel()
        weight, sums, squares, errors = shards.total(_squares, for_workers(self), origin)
        spread = squares - sums**2 / weight
        missed = np.divide(errors, spread, out=1.0 * (errors > 0), where=spread > 0)
        return float(1 - missed.mean())


def _as_labels(y: Any) -> Any:
    """Several columns are left to scikit-learn, which reads them as labels that a row may share."""
    return y if np.ndim(y) == 2 and np.shape(y)[1] > 1 else inputs.read_labels(y)


def _hits(batch: Batch, model: Any) -> list[float]:
    predicted = model.predict(batch.rows)
    if isinstance(predicted[0], str) != isinstance(batch.targets[0], str):
        raise ValueError("Of y and the model's classes, one is text and the other numbers.")
    return [batch.weights @ (predicted == batch.targets), batch.weights.sum()]


def _squares(batch: Batch, model: Any, origin: Floats) -> list[Any]:
    truth, predicted = (
        v.reshape(len(batch), -1) for v in (batch.targets, model.predict(batch.rows))
    )
    if truth.shape != predicted.shape:
        raise ValueError(f"y has {truth.shape[1]} targets, but the model has {predicted.shape[1]}.")
    terms = truth - origin, (truth - origin) ** 2, (truth - predicted) ** 2
    return [batch.weights.sum(), *(batch.weights @ term for term in terms)]
