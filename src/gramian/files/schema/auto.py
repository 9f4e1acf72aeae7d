"""What every stored Auto model has."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gramian.files.schema.steps import Fields, Step, add, drop, when_fitted
from gramian.files.schema.stored import Estimator, Record


def _status_from_1(fields: Fields) -> Fields:
    status = "estimate" if fields.get("certificate_") is None else "certificate"
    return fields | {"holdout_status_": status}


def _background_from_2(fields: Fields) -> Fields:
    """A model of format 1, saved again or not, is explained against its centres."""
    return {"background_": fields["estimator_"].function_.centers} | fields


def _widening_from_2(fields: Fields) -> Fields:
    """It grew at one rate."""
    return fields | {"horizons": (0.0, 1.0), "sizes": (0.0, fields["rate"])}


def auto_model(
    home: str, arguments: str, fitted: str, steps: Sequence[Step] = (), since: int = 1
) -> Estimator:
    """Within one format, the steps here run before the model's own."""
    return Estimator(
        f"auto.{home}",
        "kernel model holdout delta rank random_state n_jobs memory_limit device verbose "
        "time_limit strict monotone " + arguments,
        [
            when_fitted(2, _status_from_1),
            add(2, timed_=False),
            when_fitted(3, _background_from_2),
            add(3, _grouping=None, _known=None, _notes=(), _copies=np.empty(0, np.intp)),
            add(3, _exposure=False),
            when_fitted(3, lambda fields: fields | {"backtest_": None, "_replay": None}),
            *steps,
        ],
        since,
        fitted="n_features_in_ feature_names_in_? encoder_ training_digests_ choices_ estimator_ "
        "kernel_ diagnosis_ plan_ columns_ feature_importances_ holdout_rows_ certificate_ "
        "holdout_scores_:_holdout_scores holdout_groups_:_holdout_groups holdout_status_ "
        "timed_:_timed background_:_background _weighted? _latest? "
        "_grouping _known _notes _copies _exposure backtest_ _replay " + fitted,
    )


TYPES: dict[str, Record] = {
    "Replay": Record("auto.forecasting.backtest.Replay", "places digests answers", since=3),
    "Widening": Record(
        "auto.forecasting.forecast.Widening",
        "clock start horizons sizes",
        [Step(3, _widening_from_2), drop(3, "rate")],
        since=2,
        formerly="Drift",
    ),
    "Grouping": Record("bounds.record.Grouping", "column given seen", since=3),
    "KnownGroups": Record(
        "auto.identifiers.KnownGroups",
        "estimator feature unnamed digests calibration intervals narrowing",
        since=3,
    ),
    "Encoder": Record(
        "kernels.structured.tables.Encoder",
        "columns features aligned blocks reading summaries",
        [add(2, blocks=(), reading=None), add(3, summaries={})],
    ),
}
