"""Every kernel beside its formula, written for one pair of rows and independently of the source."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass

import networkx as nx
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from gramian.kernels import (
    RBF,
    Chi2,
    Constant,
    Custom,
    Hamming,
    InverseMultiquadric,
    Laplacian,
    Linear,
    Mahalanobis,
    Matern,
    Metric,
    MinMax,
    Periodic,
    Polynomial,
    Radial,
    Sigmoid,
    Spectrum,
    Subsequence,
    Tanimoto,
    Tfidf,
    WeightedDegree,
    WeisfeilerLehman,
)


@dataclass(frozen=True)
class RationalQuadratic(Radial):
    alpha: float = 1.0
    psd = "declared"

    def profile(self, r2, xp):
        return (1 + r2 / (2 * self.alpha)) ** -self.alpha


@dataclass(frozen=True)
class Stretched(Radial):
    power: float = 0.5

    def profile(self, r2, xp):
        return xp.exp(-(r2**self.power))


@dataclass(frozen=True)
class Canberra(Radial):
    metric = Metric(lambda x, z, xp: abs(x - z) / xp.maximum(abs(x) + abs(z), 1e-300))

    def profile(self, distance, xp):
        return xp.exp(-distance)


@dataclass(frozen=True)
class Minkowski(Radial):
    metric = Metric(lambda x, z, xp: abs(x - z) ** 1.5, 1.5, homogeneous=True, stationary=True)
    psd = "declared"

    def profile(self, distance, xp):
        return 1 / (1 + distance)


def smallest(X, Z):
    return np.minimum(X[:, None], Z).sum(axis=2)


def r(x, z, lengthscale):
    return np.linalg.norm((x - z) / lengthscale)


def rbf(x, z, lengthscale):
    return np.exp(-(r(x, z, lengthscale) ** 2) / 2)


def matern(x, z, lengthscale, nu):
    t = np.sqrt(2 * nu) * r(x, z, lengthscale)
    return {0.5: 1, 1.5: 1 + t, 2.5: 1 + t + t * t / 3}[nu] * np.exp(-t)


def laplacian(x, z, lengthscale):
    return np.exp(-np.abs((x - z) / lengthscale).sum())


def periodic(x, z, period, lengthscale):
    return np.exp(-2 * np.sum((np.sin(np.pi * (x - z) / period) / lengthscale) ** 2))


def normalized(formula):
    def quotient(x, z):
        norms = np.sqrt(formula(x, x) * formula(z, z))
        return formula(x, z) / norms if norms else 0.0

    return quotient


L = np.array([0.7, 1.5, 3.0])
M = np.array([[1, -0.5, 0], [0.3, 0.8, -2]])
# On three columns of non-negative numbers.
NUMERIC = {
    Linear(): np.dot,
    Linear([1, 0, -2]): lambda x, z: (x - [1, 0, -2]) @ (z - [1, 0, -2]),
    Constant(2.5): lambda x, z: 2.5,
    Polynomial(): lambda x, z: (x @ z + 1) ** 3,
    Polynomial(2, 0, 0.5): lambda x, z: (x @ z / 2) ** 2,
    Polynomial(5, -1, 0.1): lambda x, z: (x @ z / 10 - 1) ** 5,
    Polynomial(0): lambda x, z: 1.0,
    Sigmoid(0.2, -0.5): lambda x, z: np.tanh(x @ z / 5 - 0.5),
    Tanimoto(): lambda x, z: x @ z / (x @ x + z @ z - x @ z) if x.any() or z.any() else 1.0,
    MinMax(): lambda x, z: np.minimum(x, z).sum() / np.maximum(x, z).sum() if (x + z).any() else 1,
    RBF(1.3): lambda x, z: rbf(x, z, 1.3),
    RBF(L): lambda x, z: rbf(x, z, L),
    Mahalanobis(M, 2): lambda x, z: np.exp(-(x - z) @ M.T @ M @ (x - z) / 8),
    Mahalanobis(M, L): lambda x, z: rbf(M @ (x / L), M @ (z / L), 1),
    Matern(L, 0.5): lambda x, z: matern(x, z, L, 0.5),
    Matern(L): lambda x, z: matern(x, z, L, 1.5),
    Matern(2, 2.5): lambda x, z: matern(x, z, 2, 2.5),
    Laplacian(2): lambda x, z: laplacian(x, z, 2),
    Laplacian(L): lambda x, z: laplacian(x, z, L),
    Hamming(2): lambda x, z: np.exp(-np.sum(x != z) / 2),
    Hamming(L): lambda x, z: np.exp(-np.sum((x != z) / L)),
    InverseMultiquadric(0.6, L): lambda x, z: 1 / np.hypot(r(x, z, L), 0.6),
    Periodic(1.7, 0.9): lambda x, z: periodic(x, z, 1.7, 0.9),
    Periodic(3, L): lambda x, z: periodic(x, z, 3, L),
    Chi2(0.4): lambda x, z: np.exp(-0.4 * np.sum((x - z) ** 2 / np.where(x + z, x + z, 1))),
    Custom(smallest, psd=True): lambda x, z: np.minimum(x, z).sum(),
    RationalQuadratic(L, 0.8): lambda x, z: (1 + r(x, z, L) ** 2 / 1.6) ** -0.8,
    Stretched(2, 0.4): lambda x, z: np.exp(-(r(x, z, 2) ** 0.8)),
    Canberra(L): lambda x, z: np.exp(-np.sum(abs(x - z) / np.where(x + z, x + z, 1) / L)),
    Minkowski(L): lambda x, z: 1 / (1 + np.sum(abs((x - z) / L) ** 1.5)),
    2 * Matern(L) + 0.3 * Laplacian(L) + 1: lambda x, z: (
        2 * matern(x, z, L, 1.5) + 0.3 * laplacian(x, z, L) + 1
    ),
    0 * RBF(1) + Linear(): np.dot,
    3 * (Mahalanobis(M, L) * Laplacian(2).on(0) * Periodic(3, L)): lambda x, z: (
        3 * rbf(M @ (x / L), M @ (z / L), 1) * laplacian(x[0], z[0], 2) * periodic(x, z, 3, L)
    ),
    3 * (RBF(L) * Matern(L)): lambda x, z: 3 * rbf(x, z, L) * matern(x, z, L, 1.5),
    RBF(2).on([0, 2]) * Periodic(2).on(1) * (Linear() + 1): lambda x, z: (
        rbf(x[::2], z[::2], 2) * periodic(x[1], z[1], 2, 1) * (x @ z + 1)
    ),
    (0.5 * RBF(L) + Linear()) ** 3: lambda x, z: (rbf(x, z, L) / 2 + x @ z) ** 3,
    (Linear().on(0) * Polynomial(2) + 3) ** 2: lambda x, z: (
        (x[0] * z[0] * (x @ z + 1) ** 2 + 3) ** 2
    ),
    (0.1 * Linear() + Laplacian(2)).exp(): lambda x, z: np.exp(x @ z / 10 + laplacian(x, z, 2)),
    Linear().normalized(): normalized(np.dot),
    (Polynomial(2) + 2 * RBF(L)).normalized(): normalized(
        lambda x, z: (x @ z + 1) ** 2 + 2 * rbf(x, z, L)
    ),
    (1e-60 * RBF(L)).normalized(): lambda x, z: rbf(x, z, L),
    1e50 + RBF(1): lambda x, z: 1e50,
    RBF(L).warp(np.log1p): lambda x, z: rbf(np.log1p(x), np.log1p(z), L),
}


def numbers(count, seed=0):
    """Rows with zeros, a row of zeros and a repeated row."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (count, 3)) * (rng.random((count, 3)) < 0.8)
    X[1], X[2] = 0, X[0]
    return X


def shared(left, right):
    return sum(value * right[pattern] for pattern, value in left.items())


def spectrum(k):
    def counts(s):
        return Counter(s[i : i + k] for i in range(len(s) - k + 1))

    return lambda s, t: shared(counts(s), counts(t))


def weighted_degree(d):
    return lambda s, t: sum(
        2 * (d - k + 1) / (d * (d + 1)) * (s[i : i + k] == t[i : i + k])
        for k in range(1, d + 1)
        for i in range(min(len(s), len(t)) - k + 1)
    )


def subsequence(length, decay):
    def weights(s):
        found = Counter()
        for places in itertools.combinations(range(len(s)), length):
            found["".join(s[i] for i in places)] += decay ** (places[-1] - places[0] + 1)
        return found

    return lambda s, t: shared(weights(s), weights(t))


STRING = {
    **{Spectrum(k): spectrum(k) for k in (1, 3, 20)},
    **{WeightedDegree(d): weighted_degree(d) for d in (1, 4)},
    **{Subsequence(*how): subsequence(*how) for how in ((1, 0.5), (2, 1), (3, 0.7))},
    Spectrum(2).normalized(): normalized(spectrum(2)),
    (2 * Spectrum(3) + 0.5 * Subsequence(2)).normalized(): normalized(
        lambda s, t: 2 * spectrum(3)(s, t) + subsequence(2, 0.5)(s, t) / 2
    ),
}


def strings(count, seed=0):
    rng, letters = np.random.default_rng(seed), "aaabbA\0é😀"
    draws = (rng.integers(len(letters), size=rng.integers(1, 10)) for _ in range(count - 1))
    return ["", *("".join(letters[i] for i in draw) for draw in draws)]


def texts(count, seed=0):
    rng = np.random.default_rng(seed)
    words = ["tea", "Tea,", "eat", "a", "TEA_2", "é😀ΑΣ", "İİ", "it's", "мир", "\n", "42"]
    draws = (rng.integers(len(words), size=rng.integers(1, 12)) for _ in range(count - 1))
    return ["", *(" ".join(words[i] for i in draw) for draw in draws)]


def tfidf(training, ngrams, min_df, sublinear_tf):
    vectorizer = TfidfVectorizer(ngram_range=(1, ngrams), min_df=min_df, sublinear_tf=sublinear_tf)
    # Unlike scikit-learn's, a word keeps its combining marks, such as the dot of a lowered "İ".
    vectorizer.set_params(token_pattern=r"[\w\u0300-\u036f]{2,}")
    vector = functools.cache(lambda text: vectorizer.transform([text]).toarray()[0])
    vectorizer.fit(training)
    return lambda s, t: vector(s) @ vector(t)


TEXT = {
    Tfidf(*how).resolve(texts(30, 2)): tfidf(texts(30, 2), *how)
    for how in ((2, 1, True), (1, 1, False), (3, 2, False))
}


def subtrees(iterations, label):
    def counts(graph):
        labels = {node: data.get(label) for node, data in graph.nodes(data=True)}
        found = Counter(labels.values())
        for _ in range(iterations):
            labels = {
                node: (own, frozenset(Counter(labels[other] for other in graph[node]).items()))
                for node, own in labels.items()
            }
            found.update(labels.values())
        return found

    return lambda g, h: shared(counts(g), counts(h))


GRAPH = {WeisfeilerLehman(*how): subtrees(*how) for how in ((0, "label"), (3, "label"), (2, None))}


def graphs(count, seed=0):
    rng = np.random.default_rng(seed)
    found = [nx.gnp_random_graph(size % 7, 0.4, seed=seed + size) for size in range(count)]
    for graph in found:
        nx.set_node_attributes(graph, {node: int(rng.integers(2)) for node in graph}, "label")
    return found


def matrix(formula, X, Z):
    return np.array([[formula(x, z) for z in Z] for x in X], dtype=float)
