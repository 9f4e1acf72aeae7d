"""Each bound beside the true error, for an RBF SVM. Run `python benchmarks/tightness.py`."""

from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian.kernels import RBF

DRAWS = 10
PILOT_ROWS = 50
MOST_UNLABELLED = 2800


def twonorm(rng, rows=52_000):
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, 20)) + (2 * y[:, None] - 1) * 2 / np.sqrt(20), y


def ringnorm(rng, rows=52_000):
    y, noise = rng.integers(2, size=rows), rng.normal(size=(rows, 20))
    return np.where(y[:, None], 2 * noise, noise + 1 / np.sqrt(20)), y


def coin_flips(rng, rows=52_000):
    return rng.normal(size=(rows, 20)), rng.integers(2, size=rows)


def shuffled(rng, load, first_positive):
    X, y = load(return_X_y=True)
    order = rng.permutation(len(y))
    return X[order], y[order] >= first_positive


DATA = {
    "twonorm": (twonorm, 2000),
    "ringnorm": (ringnorm, 2000),
    "breast cancer": (partial(shuffled, load=load_breast_cancer, first_positive=1), 350),
    "digits 0-4 against 5-9": (partial(shuffled, load=load_digits, first_positive=5), 1200),
    "coin flips": (coin_flips, 2000),
}


def measure(X, y, n):
    """Pilot rows fix the scaling, the next n are labelled, and the rest give the true error."""
    X, y = StandardScaler().fit(X[:PILOT_ROWS]).transform(X[PILOT_ROWS:]), y[PILOT_ROWS:]
    kernel, cut = RBF(np.sqrt(X.shape[1] / 2)), int(0.8 * n)
    first, full = (gm.SVC(kernel=kernel).fit(X[:rows], y[:rows]) for rows in (cut, n))
    held_out, unlabelled = (X[cut:n], y[cut:n]), X[n : n + MOST_UNLABELLED]
    refit = gm.certify(full, *held_out, method="refit", reference=first, unlabelled=unlabelled)
    return {
        "True error, 80%": 1 - first.score(X[n:], y[n:]),
        "`held_out`": gm.certify(first, *held_out).bound,
        "True error, all": 1 - full.score(X[n:], y[n:]),
        "`refit`": refit.bound,
    } | {
        f"`{method}`": gm.certify(full, X[:n], y[:n], method=method).bound
        for method in ("compression", "pac_bayes", "sharp_margin", "margin")
    }


def main():
    for position, (name, (make, n)) in enumerate(DATA.items()):
        results = [measure(*make(np.random.default_rng(seed)), n) for seed in range(DRAWS)]
        if not position:
            print(f"| Data | Rows | {' | '.join(results[0])} |\n" + "|---" * 10 + "|")
        means = np.mean([list(result.values()) for result in results], axis=0)
        cells = ["vacuous" if mean >= 1 else f"{100 * mean:.1f}" for mean in means]
        print(f"| {name} | {n:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
