"""Published accuracies, and strings, graphs and paired views on real data.

Run as `python -m benchmarks.structured DATA_FOLDER`. It prints a Markdown table.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.cross_decomposition import CCA
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import gramian as gm
from benchmarks.measure import median_seconds
from benchmarks.workloads import shuffled, standardised
from gramian.kernels import Spectrum, WeightedDegree, WeisfeilerLehman

# The tuned settings, and the accuracies raw, scaled and tuned, of Hsu, Chang and Lin's
# "A Practical Guide to Support Vector Classification".
GUIDE = {
    "svmguide1": ({"C": 2, "gamma": 2}, [0.66925, 0.9615, 0.96875]),
    "svmguide3": ({"C": 128, "gamma": 0.125}, [0.0244, 0.1220, 0.8780]),
}
CANONICAL_PAIRS = 5


def guide(folder):
    for name, (tuned, published) in GUIDE.items():
        X, y, X_test, y_test = load_svmlight_files([folder / name, folder / f"{name}.t"])
        scaler, plain = [MinMaxScaler((-1, 1))], {"gamma": "auto"}
        words = f"scaled, C={tuned['C']}, gamma={tuned['gamma']}"
        setups = [("raw", [], plain), ("scaled", scaler, plain), (words, scaler, tuned)]
        for (label, steps, settings), expected in zip(setups, published, strict=True):
            ours, theirs = (
                make_pipeline(*steps, library.SVC(**settings))
                .fit(X.toarray(), y)
                .score(X_test.toarray(), y_test)
                for library in (gm, svm)
            )
            reference = f"published {expected:.3%}; scikit-learn {theirs:.3%}"
            yield name, f"`SVC`, {label}", f"accuracy {ours:.3%}", reference


def strings(folder):
    splice = pd.read_csv(folder / "splice.csv")
    sms = pd.read_csv(folder / "sms-spam.tsv.gz", sep="\t", quoting=csv.QUOTE_NONE)
    yield on_strings("splice", WeightedDegree(3), splice["sequence"], splice["class"])
    yield on_strings("sms-spam", Spectrum(3), sms["text"], sms["label"])


def on_strings(name, kernel, texts, labels):
    X, y, X_test, y_test = shuffled(texts.to_numpy(object), labels.to_numpy(object))
    model = gm.SVC(kernel=kernel.normalized(), C=10).fit(X, y)
    seconds, _ = median_seconds(lambda: model.fit(X, y))
    right, unseen = model.predict(X_test) == y_test, ~pd.Index(X_test).isin(X)
    return (
        name,
        f"`SVC`, C=10, `{model.kernel}`",
        f"accuracy {right.mean():.2%}, fitted in {seconds:.2f} s",
        f"{right[unseen].mean():.2%} on the test strings that repeat no training string",
    )


def read_molecules(folder):
    def read(part):
        return np.loadtxt(folder / "MUTAG" / f"MUTAG_{part}.txt", int, delimiter=",").tolist()

    labels, owners = read("graph_labels"), read("graph_indicator")
    molecules = [nx.Graph() for _ in labels]
    for node, (owner, atom) in enumerate(zip(owners, read("node_labels"), strict=True), 1):
        molecules[owner - 1].add_node(node, label=atom)
    for first, second in read("A"):
        molecules[owners[first - 1] - 1].add_edge(first, second)
    return molecules, labels


def subtree_counts(graph, iterations):
    """Each node's neighbourhood at each depth, written out in full and not hashed."""
    trees = {node: str(label) for node, label in graph.nodes(data="label")}
    counts = Counter(trees.values())
    for _ in range(iterations):
        trees = {v: f"{trees[v]}({','.join(sorted(trees[u] for u in graph[v]))})" for v in graph}
        counts.update(trees.values())
    return counts


def graphs(folder):
    molecules, labels = read_molecules(folder)
    kernel = WeisfeilerLehman(3)
    counts = [subtree_counts(molecule, kernel.iterations) for molecule in molecules]
    brute = [[sum(n * b[tree] for tree, n in a.items()) for b in counts] for a in counts]
    difference = np.abs(kernel(molecules) - brute).max()
    grid = {"C": [1, 10, 100, 1000], "kernel__iterations": [1, 2, 3, 4]}
    inner, outer = (StratifiedKFold(folds, shuffle=True, random_state=0) for folds in (5, 10))
    search = GridSearchCV(gm.SVC(kernel=kernel.normalized()), grid, cv=inner)
    scores = cross_val_score(search, molecules, labels, cv=outer)
    yield (
        "MUTAG",
        "`SVC`, `WeisfeilerLehman().normalized()`; C and `iterations` chosen within each fold",
        f"10-fold accuracy {scores.mean():.1%} (standard deviation {scores.std():.1%})",
        f"the kernel differs from a brute-force count by {difference:g}",
    )


def views(folder):
    fou, kar = (
        standardised(pd.read_csv(folder / f"mfeat-{view}.csv.gz").drop(columns="digit").to_numpy())
        for view in ("fou", "kar")
    )
    X, Y, X_test, Y_test = shuffled(fou, kar)

    def held_out(kernel):
        model = gm.KernelCCA(CANONICAL_PAIRS, kernel=kernel, kernel_y=kernel)
        search = GridSearchCV(model, {"alpha": [1e-4, 1e-3, 1e-2, 0.1]}, cv=KFold(2))
        return search.fit(X, Y).score(X_test, Y_test)

    f, g = CCA(CANONICAL_PAIRS, max_iter=5000).fit(X, Y).transform(X_test, Y_test)
    classical = np.mean([np.corrcoef(pair)[0, 1] for pair in zip(f.T, g.T, strict=True)])
    yield (
        "mfeat-fou with mfeat-kar",
        f"`KernelCCA`, {CANONICAL_PAIRS} pairs, `RBF()`; alpha chosen on the training rows",
        f"mean held-out correlation {held_out('RBF()'):.3f}",
        f"`Linear()` {held_out('Linear()'):.3f}; scikit-learn's `CCA` {classical:.3f}",
    )


def main(folder):
    print("| Data | Model | Result | To compare |\n|---|---|---|---|")
    for section in (guide, strings, graphs, views):
        for row in section(folder):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
