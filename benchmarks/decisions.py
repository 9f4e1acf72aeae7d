"""Do the promises about rare classes hold? Run `python -m benchmarks.decisions [DATA_FOLDER]`.

The simulation draws held-out scores from a finite population, so every true rate is a sum. No model
is fitted: a bound sees nothing of one but its scores. Given the folder of `benchmarks.suite`, it
also fits three tables and measures the promised recall on their test rows.
"""

import argparse
import itertools
import sys
import warnings
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import gramian as gm
from benchmarks import suite, validity
from gramian.auto.calibration import CalibrationSet, least_probabilities
from gramian.bounds import claims, ranking
from gramian.bounds.counting import Counting
from gramian.bounds.thresholds import Flagging

DELTA, RECALL, COST, COVERAGE = validity.DELTA, 0.8, 5, 0.9
DRAWS, UNITS = 2000, 20_000
# For each share of positives: how many rows or groups are held out, and the precision to ask for.
SHARES = {0.01: (6000, 0.02), 0.05: (1500, 0.1), 0.3: (300, 0.4)}
FORMS = ("rows", "groups", "weights", "groups and weights")
TABLES = ("lending_club", "bank_marketing", "hiva")


class Population:
    """Units of one row, or groups of one to four rows whose labels and scores go together.

    Larger groups and heavier rows are the ones that are scored worst, so that a bound which ignored
    either would be caught out.
    """

    def __init__(self, share, tied, form):
        rng = np.random.default_rng(0)
        self.held, self.precision = SHARES[share]
        self.grouped, self.weighted = "groups" in form, "weights" in form
        label, noise = rng.random(UNITS) < share, rng.normal(size=UNITS)
        hard = (noise * (2 * label - 1) < -0.5).astype(int)
        self.sizes = 1 + self.grouped * (2 * hard + rng.integers(2, size=UNITS))
        self.unit = np.repeat(np.arange(UNITS), self.sizes)
        rows = len(self.unit)
        own = self.grouped & (rng.random(rows) < 0.1)
        self.positive = np.where(own, rng.random(rows) < share, label[self.unit])
        evidence = 1.5 * self.positive + noise[self.unit] + 0.1 * rng.normal(size=rows)
        evidence = evidence.round() if tied else evidence
        self.scores = expit(logit(share) + 1.5 * evidence - 1.125)
        weights = (1 + hard) * rng.choice([1, 2], UNITS)
        self.weights = weights[self.unit] if self.weighted else np.ones(rows)

    def draw(self, rng):
        units = rng.integers(UNITS, size=self.held)
        sizes, ends = self.sizes[units], self.sizes.cumsum()[units]
        groups = np.repeat(np.arange(self.held), sizes)
        rows = np.arange(len(groups)) + (ends - sizes.cumsum())[groups]
        counting = Counting.of(len(rows), None, self.weights[rows])
        if self.grouped:
            counting = Counting(len(rows), groups, counting.weights, counting.heaviest)
        return Flagging(self.scores[rows], self.positive[rows], counting)

    def counts(self, among, weighted=True):
        """What each row counts for, when each unit with a row among these counts once."""
        sizes = np.maximum(np.bincount(self.unit, among), 1)[self.unit]
        return among * (self.weights if weighted else 1) / sizes

    def mean(self, losses, among=None):
        among = np.ones(len(losses), bool) if among is None else among
        return np.average(losses, weights=self.counts(among))

    @cached_property
    def fixed(self):
        """The truths that do not depend on the draw."""
        scores, positive = self.scores, self.positive
        wrong = (scores >= 1 / (1 + COST)) != positive
        counts = self.counts(positive, False) + self.counts(~positive, False)
        return {
            "Cost": self.mean(wrong * np.where(positive, COST, 1)),
            "Error": self.mean(wrong),
            "Balanced error": (self.mean(wrong, positive) + self.mean(wrong, ~positive)) / 2,
            "AUC": 1 - roc_auc_score(positive, scores, sample_weight=counts),
        }

    @cached_property
    def positives(self):
        return self.scores[self.positive], self.counts(self.positive)[self.positive]

    def missed(self, threshold):
        scores, counts = self.positives
        return np.average(scores < threshold, weights=counts)

    def claims(self, rng):
        """(claim, bound, truth). A refusal claims nothing."""
        held = self.draw(rng)
        with suppress(ValueError):
            threshold, found = held.for_recall(RECALL, DELTA)
            yield "Recall", found.bound, self.missed(threshold)
        with suppress(ValueError):
            threshold, found = held.for_precision(self.precision, DELTA, self.draw(rng))
            yield "Precision", found.bound, self.mean(~self.positive, self.scores >= threshold)
        counting, threshold = held.counting, 1 / (1 + COST)
        wrong = (held.scores >= threshold) != held.positive
        members = {True: held.positive, False: ~held.positive}
        made = {
            "Cost": held.cost(threshold, COST, DELTA),
            "Error": claims.rate(wrong, DELTA, counting),
            "Balanced error": claims.balanced_error(wrong, members, DELTA, counting),
        }
        if not self.weighted:
            made["AUC"] = ranking.auc(held.scores, *members.values(), DELTA, counting)
            rows = CalibrationSet(held.positive * 1, None, counting.codes, None)
            (least,) = least_probabilities(-held.scores, rows, {1: True}, COVERAGE)
            yield "on average: positives outside their set", 1 - COVERAGE, self.missed(least)
        yield from ((claim, found.bound, self.fixed[claim]) for claim, found in made.items())


def simulation(plain_draws):
    """Each cell is the worst of the three shares of positives, with and without ties."""
    cells, surprises = defaultdict(lambda: defaultdict(list)), []
    # Only the bounds for plain rows are exact, and so need many draws to be told from 5%.
    counts = {form: plain_draws if form == "rows" else -(-plain_draws // 8) for form in FORMS}
    for (form, draws), share, tied in itertools.product(counts.items(), SHARES, (False, True)):
        tallies = validity.simulate(Population(share, tied, form).claims, draws)
        for claim in ("Recall", "Precision"):
            made = sum(tally.draws for tally in tallies if tally.claim == claim)
            cells[f"{claim} refused"][form].append(1 - made / draws)
        for tally in tallies:
            average = tally.claim.startswith("on average")
            cells[tally.claim][form].append(tally.truth if average else tally.failures / draws)
            if not tally._replace(draws=draws).as_expected:
                surprises.append(f"{tally.claim} ({form}, {share:.0%}{', tied' * tied})")
    heads = " | ".join(f"{form} ({draws:,} draws)" for form, draws in counts.items())
    print(f"| Wrong, at worst | {heads} |\n" + "|---" * 5 + "|")
    for claim, forms in sorted(cells.items()):
        worst = (f"{max(forms[form]):.1%}" if form in forms else "" for form in FORMS)
        print(f"| {claim} | {' | '.join(worst)} |")
    print("\nTargets: wrong in at most 5%, and at most 10% outside their set, up to chance.\n")
    return surprises


def tables(folder, seeds, jobs):
    print(
        "| Table | Seed | AUC, at least | AUC | Flagged | Recall | Precision |\n" + "|---" * 7 + "|"
    )
    surprises = []
    for name in TABLES:
        recalls = []
        for seed in range(seeds):
            part = suite.split(folder, name, seed)
            with warnings.catch_warnings(action="ignore"):
                model = gm.AutoClassifier(n_jobs=jobs).fit(part.X, part.y)
            rule = model.with_threshold(recall=RECALL)
            flagged = rule.predict(part.X_test) == rule.positive_
            positive = (part.y_test == rule.positive_).to_numpy()
            auc = 1 - suite.error(
                "binary", part.y_test, model.predict_proba(part.X_test), model.classes_
            )
            recalls.append(flagged[positive].mean())
            print(
                f"| {name} | {seed} | {model.auc_certificate_.at_least()} | {auc:.3f} | "
                f"{flagged.mean():.1%} | {recalls[-1]:.1%} | {positive[flagged].mean():.1%} |",
                flush=True,
            )
        surprises += [f"recall on {name}"] * bool(np.mean(recalls) < RECALL)
    print(f"\nTarget: a recall of at least {RECALL:.0%} on the test rows.")
    return surprises


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", help="the folder that holds suite/; without it, only the simulation")
    add("--draws", type=int, default=DRAWS, help="of plain rows; 0 skips the simulation")
    add("--seeds", type=int, default=3, help="the number of splits of each table")
    add("--jobs", type=int, help="threads for each fit; by default all")
    options = parser.parse_args()
    surprises = simulation(options.draws) if options.draws else []
    surprises += tables(options.folder, options.seeds, options.jobs) if options.folder else []
    return f"Not as expected: {'; '.join(surprises)}" if surprises else None


if __name__ == "__main__":
    sys.exit(main())
