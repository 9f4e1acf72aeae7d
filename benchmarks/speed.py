"""Times Gramian beside its peers, and prints Markdown tables with the targets.

python -m benchmarks.speed DATA_FOLDER [PART ...] [--chart FILE.svg]
"""

import argparse
import functools
import importlib
import importlib.util
import itertools
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import engine, workloads
from benchmarks.measure import in_own_process, measure, median_seconds

SVMS = {
    "magic": ("SVC", {"C": 10, "gamma": 0.1}),
    "letter": ("SVC", {"C": 10, "gamma": 0.125}),
    "adult": ("SVC", {"C": 1, "gamma": 0.05}),
    "california": ("SVR", {"C": 10, "gamma": 0.2}),
    "diamonds": ("SVR", {"C": 100, "gamma": 0.1}),
    "fashion_10000": ("SVC", {"C": 10, "gamma": 0.01}),
}
SVM_PEERS = {
    "scikit-learn": ("sklearn.svm", "float64"),
    "intelex float32": ("sklearnex.svm", "float32"),
}

GRID_CS, GRID_GAMMAS = [0.1, 0.3, 1, 3, 10, 30, 100], [0.1, 0.3, 1, 3]


def _construct(module, name, settings):
    return getattr(importlib.import_module(module), name)(**settings)


def model(module, name, **settings):
    """A maker that imports its library only in the process that measures it."""
    return functools.partial(_construct, module, name, settings)


def _nystroem_ridge(gamma, alpha, rank):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    return make_pipeline(Nystroem(gamma=gamma, n_components=rank, random_state=0), Ridge(alpha))


def run(split, make, dtype="float64", environment=()):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "arrays.npz"
        # Labels as numbers, since an .npz file holds no objects.
        y = np.r_[split.y, split.y_test]
        y = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
        y, y_test = np.split(y, [len(split.y)])
        np.savez(file, **split._replace(y=y, y_test=y_test)._asdict())
        return in_own_process(measure, make, file, dtype, environment=environment)


class Report:
    """Prints each measurement at once, and keeps the targets and headline times for the end."""

    def __init__(self):
        self.targets, self.headlines = [], {}
        print("| Workload | Library | Fit, s | Predict, s | Score | Peak GB |\n" + "|---" * 6 + "|")

    def row(self, workload, library, result):
        cells = f"{result.fit:.3g} | {result.predict:.3g} | {result.score:.5g}"
        print(f"| {workload} | {library} | {cells} | {result.gigabytes:.2f} |", flush=True)
        return result

    def brief(self, workload, seconds, *scores):
        """Rows for fits whose predictions and memory were not measured."""
        for (library, fit), score in itertools.zip_longest(seconds.items(), scores):
            shown = "" if score is None else f"{score:.5g}"
            print(f"| {workload} | {library} | {fit:.3g} | | {shown} | |", flush=True)

    def at_least(self, name, value, target):
        self.targets.append((name, value, f"at least {target:g}", value >= target))

    def at_most(self, name, value, target):
        self.targets.append((name, value, f"at most {target:g}", value <= target))

    def finish(self):
        print("\n| Figure | Measured | Target | Met |\n|---|---|---|---|")
        for name, value, target, met in self.targets:
            print(f"| {name} | {value:.4g} | {target} | {'yes' if met else 'no'} |")


def _svm_results(report, workload, split, name, settings, peers):
    ours = report.row(workload, "Gramian", run(split, model("gramian", name, **settings)))
    theirs = {}
    for peer in peers:
        module, dtype = SVM_PEERS[peer]
        if importlib.util.find_spec(module.split(".")[0]):
            # Gramian's rule for tied votes, so that the predictions can be compared.
            ties = {"break_ties": True} if (peer, name) == ("scikit-learn", "SVC") else {}
            make = model(module, name, cache_size=2000, **settings, **ties)
            theirs[peer] = report.row(workload, peer, run(split, make, dtype))
    report.headlines[f"{name}, {workload}"] = {"Gramian": ours.fit} | {
        peer: result.fit for peer, result in theirs.items()
    }
    return ours, theirs


def svm(folder, report):
    over_sklearn, over_fastest, over_one, predicting = [], [], [], []
    for workload, (name, settings) in SVMS.items():
        split = getattr(workloads, workload)(folder)
        ours, theirs = _svm_results(report, workload, split, name, settings, SVM_PEERS)
        alone = run(split, model("gramian", name, n_jobs=1, **settings))
        over_one.append(report.row(workload, "Gramian, one thread", alone).fit / ours.fit)
        reference = theirs["scikit-learn"]
        over_sklearn.append(reference.fit / ours.fit)
        over_fastest.append(min(peer.fit for peer in theirs.values()) / ours.fit)
        predicting.append(min(peer.predict for peer in theirs.values()) / ours.predict)
        if ours.objective is not None:
            same = np.mean(ours.outputs == reference.outputs)
            report.at_least(f"{workload}: share of scikit-learn's predictions", same, 0.998)
            apart = abs(ours.objective / reference.objective - 1)
            report.at_most(f"{workload}: relative difference in dual objective", apart, 1e-4)
    mean = statistics.geometric_mean
    report.at_least("SVM fit: times scikit-learn, geometric mean", mean(over_sklearn), 35)
    report.at_least("SVM fit: times the fastest peer, geometric mean", mean(over_fastest), 10)
    report.at_least("SVM fit: times the fastest peer, lowest", min(over_fastest), 6)
    report.at_least("SVM fit: two threads against one, geometric mean", mean(over_one), 1.6)
    report.at_least("SVM predict: times the fastest peer, geometric mean", mean(predicting), 2)


def sparse(folder, report):
    from sklearn import linear_model, svm

    import gramian as gm

    pairs = {
        "SVC": (gm.SVC(kernel="linear"), svm.LinearSVC()),
        "LinearSVC": (gm.LinearSVC(), svm.LinearSVC()),
        "Logistic": (
            gm.KernelLogisticRegression(kernel="linear"),
            linear_model.LogisticRegression(),
        ),
        "Ridge": (
            gm.KernelRidgeClassifier(kernel="linear", tol=1e-4),
            linear_model.RidgeClassifier(),
        ),
    }
    for workload in ("fine_foods", "topics"):
        X, y, X_test, y_test = getattr(workloads, workload)(folder)
        for kind, models in pairs.items():
            times = [median_seconds(functools.partial(m.fit(X, y).fit, X, y))[0] for m in models]
            name, scores = f"{kind}, {workload}", (m.score(X_test, y_test) for m in models)
            report.brief(name, dict(zip(("Gramian", "scikit-learn"), times, strict=True)), *scores)
            report.at_most(f"{name}: times scikit-learn's time", times[0] / times[1], 1.2)


def _few_rows_seconds(name, settings, X, y):
    """Those of Gramian and of scikit-learn, each after a warm-up."""
    models = (_construct(module, name, settings).fit(X, y) for module in ("gramian", "sklearn.svm"))
    return [median_seconds(functools.partial(model.fit, X, y))[0] for model in models]


def few_rows(folder, report):
    ratios = []
    for workload, (name, settings) in SVMS.items():
        split = getattr(workloads, workload)(folder)
        X, y = split.X[:2000], split.y[:2000]
        y = y if name == "SVR" else np.unique(y, return_inverse=True)[1]
        ours, theirs = in_own_process(_few_rows_seconds, name, settings, X, y)
        report.brief(f"{workload}, 2,000 rows", {"Gramian": ours, "scikit-learn": theirs})
        ratios.append(theirs / ours)
    mean = statistics.geometric_mean(ratios)
    report.at_least("SVM fit on 2,000 rows: times scikit-learn, geometric mean", mean, 8)


def _searches(X, y):
    """The seconds and the mean scores of `SVCCV`, and of scikit-learn's search on all cores."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    from gramian import SVCCV

    gammas, results = [gamma / X.shape[1] for gamma in GRID_GAMMAS], []
    for search, warm_up in (
        (SVCCV(Cs=GRID_CS, gammas=gammas), len(X)),
        (GridSearchCV(SVC(), {"C": GRID_CS, "gamma": gammas}, n_jobs=-1), 200),
    ):
        search.fit(X[:warm_up], y[:warm_up])
        seconds, _ = median_seconds(functools.partial(search.fit, X, y))
        results.append((seconds, search.cv_results_["mean_test_score"]))
    get_reusable_executor().shutdown()  # Its idle workers would keep this process from ending.
    return results


def grids(folder, report):
    for workload in ("magic", "spambase"):
        split = getattr(workloads, workload)(folder)
        X, y = split.X[:5000], np.unique(split.y[:5000], return_inverse=True)[1]
        (ours, scores), (theirs, expected) = in_own_process(_searches, X, y)
        name = f"Grid search, {len(X):,} rows of {workload}"
        report.brief(name, {"Gramian": ours, "scikit-learn": theirs}, scores.max(), expected.max())
        report.at_least(f"{name}: times scikit-learn", theirs / ours, 20)
        report.at_most(f"{name}: largest difference in a score", abs(scores - expected).max(), 1e-3)


def fashion(folder, report):
    split, settings = workloads.fashion_all(folder), {"C": 10, "gamma": 1 / 784}
    ours, theirs = _svm_results(report, "fashion_all", split, "SVC", settings, ["intelex float32"])
    report.at_least("All of Fashion-MNIST: accuracy", ours.score, 0.897)
    for peer, result in theirs.items():
        report.at_least(f"All of Fashion-MNIST: fit, times {peer}", result.fit / ours.fit, 2)


def _beside_sklearn(report, workload, split, make, make_peer, times, gigabytes, environment=()):
    ours = report.row(workload, "Gramian", run(split, make))
    theirs = report.row(workload, "scikit-learn", run(split, make_peer, environment=environment))
    report.headlines[workload] = {"Gramian": ours.fit, "scikit-learn": theirs.fit}
    report.at_least(f"{workload}: times scikit-learn", theirs.fit / ours.fit, times)
    report.at_most(f"{workload}: peak GB", ours.gigabytes, gigabytes)
    return ours, theirs


def ridge(folder, report):
    settings = {"kernel": "rbf", "gamma": 0.2, "alpha": 0.1}
    ours = model("gramian", "KernelRidge", fit_intercept=False, **settings)
    theirs = model("sklearn.kernel_ridge", "KernelRidge", **settings)
    # Without this, OpenBLAS crashes in scikit-learn's Cholesky factorisation on AVX-512.
    safe = {"OPENBLAS_CORETYPE": "Haswell"}
    split = workloads.california(folder)
    _beside_sklearn(report, "Exact ridge, california", split, ours, theirs, 16, 0.7, safe)


def pca(folder, report):
    settings = {"kernel": "rbf", "gamma": 0.2, "n_components": 10}
    ours = model("gramian", "KernelPCA", **settings)
    theirs = model("sklearn.decomposition", "KernelPCA", eigen_solver="arpack", **settings)
    split = workloads.california(folder)
    _beside_sklearn(report, "Kernel PCA, california", split, ours, theirs, 8, 0.7)


def _flights_settings(split):
    return {"gamma": 0.125, "alpha": 1e-7 * len(split.y), "rank": 2000}


def _flights_model(split):
    return model("gramian", "KernelRidge", random_state=0, **_flights_settings(split))


def flights(folder, report):
    split, workload = workloads.flights(), "Ridge with rank 2000, flights"
    peer = functools.partial(_nystroem_ridge, **_flights_settings(split))
    ours, theirs = _beside_sklearn(report, workload, split, _flights_model(split), peer, 7, 1)
    report.at_most(f"{workload}: MSE over scikit-learn's", ours.score / theirs.score, 1.03)


def growth(folder, report):
    results, sizes = [], []
    for factor in (1, 10):
        split = workloads.resampled(workloads.flights(), factor)
        workload = f"Ridge with rank 2000, {len(split.y):,} resampled flights"
        results.append(report.row(workload, "Gramian", run(split, _flights_model(split))))
        sizes.append((split.X.nbytes + split.y.nbytes) / 1e9)
    report.at_most("Ten times the rows: times the time", results[1].fit / results[0].fit, 12)
    added = (results[1].gigabytes - results[0].gigabytes) / (sizes[1] - sizes[0])
    report.at_most("Ten times the rows: added memory over added data", added, 3)


def products(folder, report):
    X = workloads.magic(folder).X
    bare, one, two = in_own_process(engine.product_seconds, X, 0.1)
    report.at_most("RBF product, magic: times the bare matrix products", one / bare, 2)
    report.at_least("RBF product, magic: two threads against one", one / two, 1.8)


def small(folder, report):
    for name, ratio in in_own_process(engine.small_fit_ratios, workloads.magic(folder)).items():
        report.at_most(f"{name} on 200 rows: times scikit-learn's time", ratio, 3)


def draw(headlines, path):
    import matplotlib.pyplot as plt

    colours = {"Gramian": "#1f6fb2", "intelex float32": "#e8a33d", "scikit-learn": "#9aa0a6"}
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.6 * len(headlines) + 1), layout="constrained")
    for offset, (library, colour) in enumerate(colours.items(), -1):
        bars = {k: times[library] for k, times in enumerate(headlines.values()) if library in times}
        places = np.array(list(bars)) + 0.27 * offset
        drawn = axes.barh(places, list(bars.values()), 0.25, color=colour, label=library)
        axes.bar_label(drawn, fmt="%.3g", padding=3, fontsize=8)
    axes.set_yticks(range(len(headlines)), list(headlines))
    axes.set_xlabel("Seconds to fit (shorter is better)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None})


def main():
    usual = [svm, sparse, few_rows, grids, ridge, pca, products, small]
    slow = [fashion, flights, growth]
    parts = usual + slow
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(names)}; by default all but the last {len(slow)}"
    )
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")
    report = Report()
    for part in parts:
        if part.__name__ in (arguments.parts or names[: len(usual)]):
            part(arguments.folder, report)
    report.finish()
    if arguments.chart:
        draw(report.headlines, arguments.chart)


if __name__ == "__main__":
    main()
