"""Stored types: the Auto models' shared fields, and the regressor."""

from __future__ import annotations

from gramian.files.schema.stored import Estimator, Record, Step, unchanged


def auto_model(
    home: str, arguments: str, fitted: str, steps: tuple[Step, ...] = (unchanged,)
) -> Estimator:
    return Estimator(
        f"auto.{home}",
        "kernel model holdout delta rank random_state n_jobs memory_limit device verbose "
        + arguments,
        steps,
        "n_features_in_ feature_names_in_? encoder_ training_digests_ choices_ estimator_ kernel_ "
        "diagnosis_ plan_ columns_ feature_importances_ holdout_rows_ certificate_ holdout_scores_ "
        "holdout_groups_ " + fitted,
    )


TYPES: dict[str, Record] = {
    "Scale": Record("auto.amounts.Scale", "power centre spread reach correction"),
    "AutoRegressor": auto_model("regressor.AutoRegressor", "", "believed_ scale_"),
}
