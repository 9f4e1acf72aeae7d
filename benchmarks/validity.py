"""How often is a certificate wrong? Run `python benchmarks/validity.py [scenario ...]`.

Every distribution has finitely many points with known label probabilities, so a model's true risk
is a sum and not an estimate. Each scenario draws one data set and yields (claim, bound, truth). The
claim fails if truth > bound. A control breaks a condition unseen, and must be caught.
Conformal sets and intervals promise only that the truth is within the bound on average over draws.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import gramian as gm
from gramian.kernels import RBF

DELTA = 0.05
DRAWS, SLOW_DRAWS = 2000, 200
KERNEL = RBF(2.0)
POINTS = np.random.default_rng(0).normal(size=(2000, 3))
POINTS[:, 0] += np.resize([2, -2], len(POINTS))
# P(y = 1 | x) at each point.
CHANCES = {
    "clean": 1.0 * (POINTS[:, 0] > 0),
    "noisy": ndtr(POINTS[:, 0] / 2 + POINTS[:, 1] * POINTS[:, 2] / 2),
    "coin flips": np.full(len(POINTS), 0.5),
}
# Equally likely values of heavy-tailed noise, whose spread varies from point to point.
NOISE = stats.t(2).ppf((np.arange(40) + 0.5) / 40)
SPREAD = 0.1 + 0.2 * np.abs(POINTS[:, 1])
SIGNAL = np.sin(POINTS[:, 0]) + POINTS[:, 2]
TRAINING_METHODS = ("margin", "sharp_margin", "pac_bayes", "compression")


def draw(rng, rows):
    return rng.integers(len(POINTS), size=rows)


def labelled(rng, rows, chances):
    at = draw(rng, rows)
    return POINTS[at], (rng.random(rows) < chances[at]).astype(int)


def error_rates(model, chances, points=POINTS):
    """The true error overall, then within classes 0 and 1."""
    says_one = model.predict(points) == 1
    wrong = np.array([(1 - chances) @ says_one, chances @ ~says_one])
    return wrong.sum() / len(POINTS), wrong / [(1 - chances).sum(), chances.sum()]


def classification(rng, name):
    chances, rows = CHANCES[name], 1000 if name == "clean" else 300
    X, y = labelled(rng, rows, chances)
    cut = int(0.8 * rows)
    first, refit = (gm.SVC(kernel=KERNEL, n_jobs=1).fit(X[:n], y[:n]) for n in (cut, rows))
    held_out = X[cut:], y[cut:]
    error, class_errors = error_rates(first, chances)
    yield f"held_out, {name}", gm.certify(first, *held_out).bound, error
    parts = gm.certify(first, *held_out, method="per_class").per_class
    limits = np.array([parts[label].bound for label in (0, 1)])
    worst = np.argmax(class_errors - limits)
    yield f"per_class, {name}", limits[worst], class_errors[worst]
    error, unlabelled = error_rates(refit, chances)[0], POINTS[draw(rng, 1000)]
    bound = gm.certify(refit, *held_out, method="refit", reference=first, unlabelled=unlabelled)
    yield f"refit, {name}", bound.bound, error
    for method in TRAINING_METHODS:
        yield f"{method}, {name}", gm.certify(refit, X, y, method=method).bound, error


def memorised(rng):
    """A narrow kernel fits coin flips almost perfectly, and must gain nothing by it."""
    X, y = labelled(rng, 100, CHANCES["coin flips"])
    model = gm.SVC(kernel=RBF(0.01), C=100, n_jobs=1).fit(X, y)
    for method in TRAINING_METHODS:
        yield f"{method}, memorised coin flips", gm.certify(model, X, y, method=method).bound, 0.5
    yield "training rows as held-out rows", gm.certify(model, X, y).bound, 0.5


def copies(rng):
    """Each group is one labelled row, repeated a number of times that depends on its label."""
    chances = CHANCES["noisy"]
    model = gm.KernelRidgeClassifier(kernel=KERNEL, n_jobs=1).fit(*labelled(rng, 60, chances))
    X, y = labelled(rng, 80, chances)
    groups = np.repeat(np.arange(80), 4 + 8 * y)
    error = error_rates(model, chances)[0]
    yield "held_out, groups", gm.certify(model, X[groups], y[groups], groups=groups).bound, error
    yield "copies without groups", gm.certify(model, X[groups], y[groups]).bound, error
    X, y = labelled(rng, 400, chances)
    easy = np.abs(X[:, 0]) > 2
    yield "control: only the easy rows", gm.certify(model, X[easy], y[easy]).bound, error
    order = rng.permutation(np.repeat(np.arange(400), 1 + 4 * y))
    (X, X_new), (y, y_new) = (np.split(values[order], [-300]) for values in (X, y))
    model = gm.KernelRidgeClassifier(1e-3, kernel=RBF(0.3), n_jobs=1).fit(X, y)
    bound = gm.certify(model, X_new, y_new).bound
    yield "oversampled before the split", bound, error_rates(model, chances)[0]


def regression_rows(rng, rows):
    at = draw(rng, rows)
    return POINTS[at], SIGNAL[at] + SPREAD[at] * rng.choice(NOISE, rows)


def true_errors(model):
    """Every equally likely absolute error, and the size that 90% of them are within."""
    errors = np.abs((SIGNAL - model.predict(POINTS))[:, None] + SPREAD[:, None] * NOISE)
    # The same error, computed in two ways, may differ in its last digits.
    return errors, (1 - 1e-9) * np.quantile(errors, 0.9, method="inverted_cdf")


def regression(rng):
    X, y = regression_rows(rng, 300)
    model = gm.KernelRidge(kernel=KERNEL, alpha=0.1, n_jobs=1).fit(X[:150], y[:150])
    errors, quantile = true_errors(model)
    yield "90% of errors", gm.certify(model, X[150:], y[150:]).bound, quantile
    groups = np.repeat(np.arange(150, 300), 1 + 4 * (y[150:] > 0))
    bound = gm.certify(model, X[groups], y[groups], groups=groups).bound
    yield "90% of errors, groups", bound, quantile
    bound = gm.certify(model, X[150:], y[150:], method="clipped", clip=2).bound
    yield "clipped RMSE", bound, np.sqrt(np.mean(np.minimum(errors, 2) ** 2))


def auto_classifier(rng):
    """The whole recipe, which learns its kernel and chooses its model from the same table."""
    for name in ("noisy", "coin flips"):
        chances = CHANCES[name]
        model = gm.AutoClassifier(holdout=60, n_jobs=1).fit(*labelled(rng, 150, chances))
        yield f"AutoClassifier, {name}", model.certificate_.bound, error_rates(model, chances)[0]
        covered = (model.predict_set(POINTS) * np.c_[1 - chances, chances]).sum(axis=1)
        yield f"on average: missed by predict_set, {name}", 0.1, 1 - covered.mean()
        covered = np.average(model.predict_set(POINTS, per_class=True)[:, 1], weights=chances)
        yield f"on average: missed in one class by predict_set, {name}", 0.1, 1 - covered
        scores, both = np.tile(model.predict_proba(POINTS)[:, 1], 2), np.r_[1 - chances, chances]
        auc = roc_auc_score(np.repeat([0, 1], len(POINTS)), scores, sample_weight=both)
        yield f"AutoClassifier's AUC, {name}", model.auc_certificate_.bound, 1 - auc
        missed = error_rates(model.with_threshold(recall=0.7, positive=1), chances)[1][1]
        yield f"AutoClassifier's recall, {name}", 0.3, missed


def auto_regressor(rng):
    model = gm.AutoRegressor(n_jobs=1).fit(*regression_rows(rng, 150))
    yield "AutoRegressor", model.certificate_.bound, true_errors(model)[1]
    low, high = model.predict_interval(POINTS).T
    targets = SIGNAL + SPREAD * NOISE[:, None]
    missed = np.mean((targets < low) | (targets > high))
    yield "on average: missed by predict_interval", 0.1, missed
    yield "coverage", gm.certify(model, *regression_rows(rng, 200), method="coverage").bound, missed


def auto_dependent(rng):
    """Tables whose rows are no independent draws, given with no argument that says so."""
    chances, names = CHANCES["noisy"] ** 2, ["a", "b", "c"]
    X, y = labelled(rng, 200, chances)
    patient = np.arange(200)
    for name, rows in {
        "every row three times": patient.repeat(3),
        "an oversampled class": np.r_[patient, rng.choice(patient[y == 1], 300)],
        "a shared identifier": patient[:100].repeat(rng.integers(2, 7, 100)),
    }.items():
        table, new = (
            dict(zip(names, X[rows].T, strict=True)),
            dict(zip(names, POINTS.T, strict=True)),
        )
        if "identifier" in name:
            table["patient_id"], new["patient_id"] = rows, 1000 + np.arange(len(POINTS))
        model = gm.AutoClassifier(n_jobs=1).fit(table, y[rows])
        yield (
            f"AutoClassifier, {name}",
            model.certificate_.bound,
            error_rates(model, chances, new)[0],
        )
        scores, both = np.tile(model.predict_proba(new)[:, 1], 2), np.r_[1 - chances, chances]
        auc = roc_auc_score(np.repeat([0, 1], len(POINTS)), scores, sample_weight=both)
        yield f"AutoClassifier's AUC, {name}", model.auc_certificate_.bound, 1 - auc
        try:
            rule = model.with_threshold(recall=0.5, positive=1)
        except ValueError:  # A refusal claims nothing.
            continue
        yield f"AutoClassifier's recall, {name}", 0.5, error_rates(rule, chances, new)[1][1]


def unsupervised(rng):
    X, fresh = POINTS[draw(rng, (2, 100))]
    pca = gm.KernelPCA(4, kernel=KERNEL, n_jobs=1).fit(X)
    yield "kernel PCA residual", gm.certify(pca, fresh).bound, pca.residual(POINTS).mean()
    detector = gm.OneClassSVM(kernel=KERNEL, nu=0.1, n_jobs=1).fit(X)
    yield "false alarms", gm.certify(detector, fresh).bound, np.mean(detector.predict(POINTS) == -1)


def concentration(rng):
    X = rng.normal(size=200)
    # Under RBF(1) the standard normal's embedding is exp(-x^2 / 4) / sqrt(2).
    square = gm.rkhs.mean_embedding(RBF(1), X).norm() ** 2 + 3**-0.5
    distance = np.sqrt(square - np.sqrt(2) * np.exp(-(X**2) / 4).mean())
    yield "mean embedding", gm.bounds.mean_deviation_bound(1, 200, sharp=True), distance
    cuts = np.linspace(-2, 0, 21)
    below = cuts[:, None] > X
    complexity = gm.bounds.rademacher_complexity(below, draws=200, random_state=rng)
    limits = np.array([gm.bounds.rademacher_bound(row.mean(), complexity, 200) for row in below])
    worst = np.argmax(ndtr(cuts) - limits)
    yield "Rademacher, 21 thresholds", limits[worst], ndtr(cuts[worst])


def null_hypotheses(rng):
    """A test is wrong if it rejects, that is if delta >= p."""
    level = np.nextafter(DELTA, 1)
    for name, (X, Y) in {
        "heavy tails": rng.standard_t(2, size=(2, 120, 2)),
        "ties": rng.integers(3, size=(2, 12, 1)),
    }.items():
        options = {"permutations": 99, "random_state": rng, "n_jobs": 1}
        yield f"mmd_test, {name}", gm.stats.mmd_test(X, Y[::3], **options).pvalue, level
        yield f"hsic_test, {name}", gm.stats.hsic_test(X, Y, **options).pvalue, level


SLOW = auto_classifier, auto_regressor, auto_dependent
OTHERS = memorised, copies, regression, *SLOW, unsupervised, concentration, null_hypotheses
SCENARIOS = {name: partial(classification, name=name) for name in CHANCES}
SCENARIOS |= {scenario.__name__: scenario for scenario in OTHERS}


class Tally(NamedTuple):
    claim: str
    draws: int
    failures: int
    bound: float
    truth: float

    @property
    def as_expected(self):
        """An exact bound fails in delta of the draws on average, so chance gets some room."""
        if self.claim.startswith("on average"):
            # One draw's miss rate has a standard deviation of about 0.05, with 30 held-out rows.
            return self.truth <= self.bound + 3 * 0.06 / np.sqrt(self.draws)
        within = self.failures <= stats.binom.ppf(0.999, self.draws, DELTA)
        return within != self.claim.startswith("control")


def simulate(scenario, draws):
    outcomes = defaultdict(list)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This certificate is not valid|.*predict (flags|catches)")
        for seed in range(draws):
            for claim, bound, truth in scenario(np.random.default_rng([1, seed])):
                outcomes[claim].append((bound, truth))
    return [
        Tally(claim, len(pairs), sum(t > bound for bound, t in pairs), *np.mean(pairs, axis=0))
        for claim, pairs in outcomes.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"by default all of {', '.join(SCENARIOS)}")
    parser.add_argument(
        "--draws", type=int, help=f"by default {DRAWS}, or {SLOW_DRAWS} of Auto fits"
    )
    options = parser.parse_args()
    print("| Claim | Draws | Wrong | Mean bound | Mean truth |\n|---|---|---|---|---|")
    surprises = []
    for scenario in (SCENARIOS[name] for name in options.scenarios or SCENARIOS):
        draws = options.draws or (SLOW_DRAWS if scenario in SLOW else DRAWS)
        for tally in simulate(scenario, draws):
            # A promise about the mean over draws is not wrong in any one of them.
            single = not tally.claim.startswith("on average")
            counts = f"{tally.draws:,} | " + f"{tally.failures / tally.draws:.1%}" * single
            print(
                f"| {tally.claim} | {counts} | {tally.bound:.3f} | {tally.truth:.3f} |", flush=True
            )
            surprises += [tally.claim] * (not tally.as_expected)
    return f"Not as expected: {'; '.join(surprises)}" if surprises else None


if __name__ == "__main__":
    sys.exit(main())
