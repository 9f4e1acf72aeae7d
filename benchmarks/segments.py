"""Do the claims for all segments hold together? Run `python -m benchmarks.segments`.

Held-out rows are drawn from a finite population of five unlike segments, so every true rate is a
sum. A draw is wrong if the claim of any one segment is.
"""

import argparse
import sys
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import expit

import gramian as gm
from benchmarks import validity
from benchmarks.markdown import heading, row

SHARES, ODDS = (0.4, 0.3, 0.2, 0.09, 0.01), np.array([0, -2, -1, 0.5, -1])
POPULATION, TRAINING, HELD_OUT = 400_000, 400, 2000


class Population:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.codes, x = rng.choice(len(SHARES), POPULATION, p=SHARES), rng.normal(size=POPULATION)
        self.X = pd.DataFrame({"x": x, "region": np.array(list("abcde"))[self.codes]})
        self.label = rng.random(POPULATION) < expit(1.5 * x + ODDS[self.codes])
        self.y = x + (1 + self.codes) * rng.standard_t(3, POPULATION)
        # The first rows train, and are no part of the population afterwards.
        first, self.codes[:TRAINING] = slice(TRAINING), -1
        self.classifier = gm.AutoClassifier("Linear()", positive=True, n_jobs=1)
        self.classifier.fit(self.X[first], self.label[first])
        self.regressor = gm.AutoRegressor("Linear()", n_jobs=1).fit(self.X[first], self.y[first])
        scores = self.classifier.predict_proba(self.X)[:, 1]
        errors = np.abs(self.regressor.predict(self.X) - self.y)
        low, high = self.regressor.predict_interval(self.X).T
        members = {name: self.codes == code for code, name in enumerate("abcde")}
        wrong, outside = (scores > 0.5) != self.label, (self.y < low) | (self.y > high)
        self.scored = {name: (scores[own], self.label[own]) for name, own in members.items()}
        self.fixed = {
            "error": {name: wrong[own].mean() for name, own in members.items()},
            "uncovered": {name: outside[own].mean() for name, own in members.items()},
            "absolute_error": {name: np.quantile(errors[o], 0.9) for name, o in members.items()},
        }

    def truth(self, name, part):
        if part.loss in self.fixed:
            return self.fixed[part.loss][name]
        scores, positive = self.scored[name]
        flagged = scores >= part.details["threshold"]
        return 1 - (flagged[positive] if part.loss == "missed" else positive[flagged]).mean()

    def claims(self, rng):
        """The bound and the truth of the segment that comes nearest to failing."""
        rows = rng.integers(TRAINING, POPULATION, HELD_OUT)
        X, label, y = self.X.iloc[rows], self.label[rows], self.y[rows]
        made = {
            "Error": gm.certify(self.classifier, X, label, by="region"),
            "Absolute error": gm.certify(self.regressor, X, y, by="region"),
            "Coverage": gm.certify(self.regressor, X, y, method="coverage", by="region"),
        }
        renewed = self.classifier.recalibrate(X, label)
        for aim, target in (("recall", 0.8), ("precision", 0.6)):
            with suppress(ValueError):
                rule = renewed.with_threshold(**{aim: target}, by="region")
                made[aim.title()] = rule.certificate_
        for claim, found in made.items():
            parts = ((name, part) for name, part in found.per_segment.items() if not part.vacuous)
            pairs = [(part.bound, self.truth(name, part)) for name, part in parts]
            yield claim, *max(pairs, key=lambda pair: pair[1] - pair[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=400)
    warnings.simplefilter("ignore")
    tallies = validity.simulate(Population().claims, parser.parse_args().draws)
    heading("Claim for every segment", "Draws", "Wrong")
    for tally in tallies:
        row(tally.claim, f"{tally.draws:,}", f"{tally.failures / tally.draws:.1%}")
    print("\nTarget: wrong in at most 5%, up to chance.")
    return not all(tally.as_expected for tally in tallies)


if __name__ == "__main__":
    sys.exit(main())
