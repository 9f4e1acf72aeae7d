"""Fits and predictions on a real cluster of two worker processes, against those on one machine."""

import functools
import os
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from command_line import gramian, plants
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score

import gramian as gm
from gramian.auto import split
from gramian.auto.selection import cells
from gramian.data.frames import as_table
from gramian.kernels import RBF, Custom, Spectrum
from gramian.solvers.ridge import primal

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

ROWS = 900
# Uneven and empty, and more than one task can sum.
CHUNKS = (0, 250, 1, 0, 49, 100, 60, 40, 100, 150, 100, 50, 0)
# For a solver that passes over the rows many times, since the scheduler's work is by the task.
FEW_CHUNKS = (0, 500, 400)
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 3))
AMOUNTS = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=ROWS)
PAIRS = np.column_stack([AMOUNTS, X[:, 0] ** 2])
LABELS = np.array(["low", "mid", "high"])[np.digitize(AMOUNTS, [-0.5, 0.5])]
WEIGHTS = rng.integers(0, 3, ROWS) * (np.arange(ROWS) >= 250)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LOW_RANK = {"rank": 40, "random_state": 0}
# A cluster otherwise watches itself a hundred times a second, even while it is idle.
UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        # Starting workers sets OMP_NUM_THREADS in this process too.
        mock.patch.dict(os.environ),
        dask.config.set(UNWATCHED),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("workers")),
            # As if each worker were entitled to many threads, which its tasks must not take.
            env={"OMP_NUM_THREADS": "8"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def spread(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def frame_of(table):
    parts = np.split(np.arange(len(table)), np.cumsum(CHUNKS)[:-1])
    return dd.from_delayed([dask.delayed(table.iloc[rows]) for rows in parts], meta=table[:0])


def answers(model, rows):
    return model.transform(rows) if hasattr(model, "transform") else model.predict(rows)


def never(*_):
    raise AssertionError("The data was computed.")


UNREADABLE = da.from_delayed(dask.delayed(never)(), X.shape, float)


def test_a_fit_without_a_client_says_how_to_start_one():
    with pytest.raises(ValueError, match=r"no dask.distributed client is active"):
        gm.KernelRidge(**LOW_RANK).fit(UNREADABLE, AMOUNTS)


@pytest.mark.parametrize("iterating", [False, True])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gm.KernelRidge(0.1, tol=1e-9), PAIRS),
        (gm.KernelRidgeClassifier(class_weight="balanced", tol=1e-9), LABELS),
        (gm.KernelFDA(tol=1e-9), LABELS),
        (gm.KernelPCA(3), AMOUNTS),
        (gm.KernelCCA(), PAIRS),
        (gm.Nystroem(), AMOUNTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_model_is_that_of_one_machine(client, monkeypatch, model, y, iterating):
    if iterating:
        monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    local = clone(model).set_params(**LOW_RANK).fit(X, y)
    remote = clone(local).fit(spread(X, FEW_CHUNKS if iterating else CHUNKS), spread(y, 333))
    assert (remote.kernel_, remote.plan_.solver) == (local.kernel_, local.plan_.solver)
    assert_array_equal(remote.function_.centers, local.function_.centers)
    assert_array_equal(remote.training_digests_, local.training_digests_)
    assert_allclose(remote.function_(X), local.function_(X), atol=1e-5)


@pytest.mark.parametrize("alpha", [None, 0.01 + WEIGHTS[-200:] / 50], ids=["learned", "known"])
def test_a_gaussian_process_and_its_deviations(client, alpha):
    local = gm.GaussianProcessRegressor(alpha=alpha, **LOW_RANK)
    rows, y = X[-200:], AMOUNTS[-200:]
    remote = clone(local).fit(spread(rows, (0, 120, 1, 79)), spread(y, 77))
    found = dask.compute(*remote.predict(spread(X), return_std=True))
    assert_allclose(found, local.fit(rows, y).predict(X, return_std=True), atol=1e-5)
    with pytest.raises(ValueError, match="return_std"):
        remote.sample_y(spread(X))


@pytest.mark.parametrize("kept", [spread, np.asarray])
def test_weights_and_targets_go_with_rows_by_position(client, kept):
    local = gm.KernelRidge(**LOW_RANK).fit(X, AMOUNTS, WEIGHTS)
    remote = clone(local).fit(da.from_array(X, (400, 2)), kept(AMOUNTS), kept(WEIGHTS))
    assert_allclose(remote.predict(X), local.predict(X), atol=1e-8)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (gm.KernelRidge(loss="huber", tol=1e-2, **LOW_RANK), AMOUNTS, "predict"),
        (gm.KernelLogisticRegression(tol=1e-2, **LOW_RANK), LABELS, "predict_proba"),
    ],
    ids=["huber", "softmax"],
)
def test_newton_steps(client, model, y, method):
    local, remote = clone(model).fit(X, y), clone(model).fit(da.from_array(X, (500, 3)), y)
    assert_allclose(getattr(remote, method)(X), getattr(local, method)(X), atol=1e-8)


def test_a_frame_with_strings_keeps_its_names_and_saves(client, tmp_path):
    table = FRAME.assign(dna=["".join(rng.choice(list("ACGT"), 12)) for _ in X], label=LABELS)
    kernel = RBF().on(["a", "b"]) + Spectrum(2).normalized().on("dna")
    columns, lazy = ["a", "b", "dna"], frame_of(table)
    local = gm.KernelRidgeClassifier(kernel=kernel, **LOW_RANK).fit(table[columns], table.label)
    gm.save(clone(local).fit(lazy[columns], lazy.label), tmp_path / "model.gram")
    remote = gm.load(tmp_path / "model.gram")
    assert remote.feature_names_in_.tolist() == columns
    assert_allclose(remote.decision_function(table), local.decision_function(table), atol=1e-8)
    assert_array_equal(lazy.assign(new=remote.predict(lazy)).new.compute(), local.predict(table))


def test_sparse_blocks(client):
    rows = sp.csr_matrix(X * (X > 0))
    local = gm.KernelRidge(**LOW_RANK).fit(rows, AMOUNTS)
    remote = clone(local).fit(spread(X * (X > 0), 400).map_blocks(sp.csr_matrix), AMOUNTS)
    assert_allclose(remote.predict(rows), local.predict(rows), atol=1e-8)


STEPS = {
    "merge": lambda f: f.merge(dd.from_pandas(pd.DataFrame({"key": range(300)}), 3), on="key"),
    "shuffle": lambda f: f.shuffle("key", npartitions=3),
    "sort": lambda f: f.sort_values("key"),
    "filter": lambda f: f[f.key < 200],
    "repartition": lambda f: f.repartition(npartitions=7),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Its column `unread` is damaged, so that no test can read it."""
    import pyarrow.parquet as pq

    folder = tmp_path_factory.mktemp("lake")
    table = FRAME.assign(y=X[:, 0], key=np.random.default_rng(1).integers(300, size=ROWS), unread=1)
    for part in range(4):
        table[part::4].reset_index(drop=True).to_parquet(path := folder / f"{part}.parquet")
        with path.open("r+b") as file:
            file.seek(pq.read_metadata(path).row_group(0).column(5).dictionary_page_offset)
            file.write(b"\xff" * 20)
    with pytest.raises(OSError, match="thrift"):
        pd.read_parquet(folder)
    return folder


def test_rows_keep_their_targets_through_a_merge(client, lake):
    lazy, columns = STEPS["merge"](dd.read_parquet(lake)), ["a", "b", "c"]
    line = gm.KernelRidge(1e-9, kernel="linear", rank=3).fit(lazy[columns], lazy.y)
    assert_allclose(line.coef_, [1, 0, 0], atol=1e-6)
    assert line.score(lazy, lazy.y) == pytest.approx(1)
    predicted, y = dask.compute(*dask.persist(line.predict(lazy), lazy.y))
    assert_allclose(predicted, y, atol=1e-6)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("step", STEPS)
def test_answers_stay_with_their_rows_and_read_only_their_columns(lake, step):
    model, columns = gm.KernelLogisticRegression().fit(FRAME[:100], LABELS[:100]), ["a", "b", "c"]
    # Without a cluster, Dask shuffles through files, in no fixed order.
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        lazy = STEPS[step](dd.read_parquet(lake))
        shares, rows = dask.compute(model.predict_proba(lazy), lazy[[*columns, "y"]])
        assert_array_equal(shares.index, rows.index)
        assert_allclose(shares, model.predict_proba(rows), atol=1e-6)
        new = lazy.assign(label=model.predict(lazy), low=model.predict_proba(lazy)["low"] > 0.5)
        rows = new[new.y > -1][[*columns, "label", "low"]].compute()
    assert_array_equal(rows.label, model.predict(rows))
    assert_array_equal(rows.low, model.predict_proba(rows)[:, 1] > 0.5)


def test_answers_computed_apart_are_matched_by_their_index():
    model = gm.AutoRegressor(holdout=0.5).fit(FRAME[:80], X[:80, 0])
    table = FRAME.assign(y=X[:, 0], key=np.arange(ROWS) % 300).set_axis(7 * np.arange(ROWS))
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        lazy = STEPS["shuffle"](dd.from_pandas(table, 4))
        predicted, ends = model.predict(lazy).compute(), model.predict_interval(lazy).compute()
        _, deviations = dask.compute(*model.predict(lazy, return_std=True))
    assert_allclose(predicted[table.index], model.predict(table), atol=1e-4)
    assert_allclose(ends.upper[table.index], model.predict_interval(table)[:, 1], atol=1e-4)
    assert_allclose(deviations[table.index], model.predict(table, return_std=True)[1], atol=1e-4)


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("step", ["merge", "shuffle", "sort"])
def test_rows_and_targets_that_are_shuffled_apart_are_refused(client, lake, step, method):
    line = gm.KernelRidge(1e-9, kernel="linear", rank=3)
    with dask.config.set({"dataframe.shuffle.method": method}):
        lazy = STEPS[step](dd.read_parquet(lake))
        rows = lazy[["a", "b", "c"]]
        for apart in [(rows, lazy.y.values), (rows.values, lazy.y.values), (rows, X[:, 0])]:
            with pytest.raises(ValueError, match="columns of one frame"):
                line.fit(*apart)


def test_rows_that_are_shuffled_once_may_be_arrays(client, lake):
    line = gm.KernelRidge(1e-9, kernel="linear", rank=3)
    lazy = STEPS["merge"](dd.read_parquet(lake))[["a", "b", "c", "y"]]
    fixed, whole = lazy.persist(), lazy.values
    for together in [(fixed[["a", "b", "c"]], fixed.y.values), (whole[:, :3], whole[:, 3])]:
        assert_allclose(line.fit(*together).coef_, [1, 0, 0], atol=1e-6)


def test_a_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    monkeypatch.setattr(primal, "forms_products", lambda shards, basis: False)
    model = gm.KernelRidge(0.01, **LOW_RANK)
    data = spread(X, 225), spread(AMOUNTS, 225)
    undisturbed = clone(model).fit(*data)
    before, product, passes = client.run(os.getpid), primal.Scatter.__call__, []

    def interrupted(scatter, vectors):
        passes.append(vectors)
        if len(passes) == 2:
            holders = client.who_has(scatter._shards._futures[:1])
            (victim,) = {workers[0] for workers in holders.values()}
            os.kill(before[victim], 9)
        return product(scatter, vectors)

    monkeypatch.setattr(primal.Scatter, "__call__", interrupted)
    model.fit(*data)
    client.wait_for_workers(2, timeout=120)
    assert len(set(before.values()) - set(client.run(os.getpid).values())) == 1
    assert_array_equal(model.dual_coef_, undisturbed.dual_coef_)


def test_workers_keep_to_one_thread_for_each_task(client):
    def checked(A, B):
        from threadpoolctl import threadpool_info

        if os.getpid() != here:
            assert "gramian" not in {thread.name for thread in threading.enumerate()}
            assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
        return (1 + A @ B.T) ** 2

    here, rows = os.getpid(), spread(np.tile(X, (2, 1)), 2 * ROWS)
    model = gm.KernelPCA(2, kernel=Custom(checked, psd=True), n_jobs=4, **LOW_RANK).fit(rows)
    assert model.transform(rows).compute().shape == (2 * ROWS, 2)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gm.SVC(probability=True), LABELS),
        (gm.NuSVC(), AMOUNTS > 0),
        (gm.SVR(), AMOUNTS),
        (gm.NuSVR(), AMOUNTS),
        (gm.OneClassSVM(), None),
        (gm.KernelRidge(), PAIRS),
        (gm.KernelRidgeCV(), AMOUNTS),
        (gm.GaussianProcessRegressor(), PAIRS),
        (gm.KernelRidgeClassifier(), LABELS),
        (gm.KernelFDA(), LABELS),
        (gm.KernelPCA(2), None),
        (gm.KernelCCA(), PAIRS),
        (gm.Nystroem(n_components=5), None),
        (gm.AutoClassifier(), LABELS),
        (gm.AutoRegressor(), AMOUNTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_answer_is_lazy_and_the_same(client, model, y):
    with pytest.raises(NotFittedError):
        answers(model, UNREADABLE)
    model = clone(model).fit(FRAME[:100], None if y is None else y[:100])
    starts = ("predict", "transform", "decision_function", "score_samples", "residual")
    for name in dir(model):
        if name.startswith(starts) and callable(method := getattr(model, name, None)):
            if name == "predict_quantiles":
                method = functools.partial(method, quantiles=[0.1, 0.5, 0.8])
            expected, lazy = method(FRAME), method(UNREADABLE)
            assert isinstance(lazy, da.Array)
            assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
            found = method(frame_of(FRAME[["c", "b", "a"]])).compute(scheduler="sync").to_numpy()
            assert found.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-5)


def test_lazy_answers_are_those_of_the_model_at_the_time(client):
    model = gm.KernelCCA(**LOW_RANK).fit(X, PAIRS)
    expected, lazy = model.transform(X, PAIRS), model.transform(spread(X), spread(PAIRS, 500))
    model.fit(-X, PAIRS)
    assert_allclose(dask.compute(*lazy), expected, atol=1e-10)


def test_a_precomputed_model_answers_lazily(client):
    matrix = RBF(1)(X, X[:50])
    model = gm.SVR(kernel="precomputed").fit(matrix[:50], AMOUNTS[:50])
    assert_allclose(model.predict(spread(matrix)).compute(), model.predict(matrix), atol=1e-10)


def test_scores_are_summed_on_the_cluster(client):
    for model, y, metric in [
        (gm.KernelRidge(**LOW_RANK).fit(X, PAIRS), PAIRS + np.array([0, 1]), r2_score),
        (gm.SVC().fit(X, LABELS), LABELS, accuracy_score),
    ]:
        expected = metric(y, model.predict(X), sample_weight=WEIGHTS)
        assert model.score(spread(X), spread(y), WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gm.SVC(rank=10).fit(UNREADABLE, LABELS),
        lambda: gm.OneClassSVM().fit(UNREADABLE),
        lambda: gm.KernelRidgeCV(rank=10).fit(UNREADABLE, AMOUNTS),
        lambda: gm.KernelRidge().fit(UNREADABLE, AMOUNTS),
        lambda: gm.KernelRidge(kernel="precomputed", rank=10).fit(UNREADABLE, AMOUNTS),
        lambda: gm.KernelRidge().fit(X, UNREADABLE),
        lambda: gm.KernelRidge().fit(X, AMOUNTS, UNREADABLE[:, 0]),
        lambda: gm.KernelCCA(rank=10).fit(X, PAIRS).score(UNREADABLE, UNREADABLE),
        lambda: gm.certify(gm.SVC().fit(X, LABELS), UNREADABLE, LABELS),
        lambda: gm.AutoRegressor(model="svm").fit(UNREADABLE, AMOUNTS),
        lambda: gm.AutoRegressor(rank=None).fit(UNREADABLE, AMOUNTS),
        lambda: gm.AutoRegressor().fit(UNREADABLE, AMOUNTS, groups=WEIGHTS),
        lambda: gm.learn_kernel(RBF(), UNREADABLE, AMOUNTS),
        lambda: gm.stats.mmd_test(UNREADABLE, X),
        lambda: RBF()(UNREADABLE),
    ],
)
def test_what_cannot_be_distributed_is_refused_before_any_work(client, call):
    with pytest.raises(ValueError, match=r"cannot be distributed.*compute\(\)"):
        call()


def test_output_as_a_frame_would_gather(client):
    model = gm.Nystroem().fit(X).set_output(transform="pandas")
    with pytest.raises(ValueError, match="would gather"):
        model.transform(UNREADABLE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spread(X), AMOUNTS[1:]), "X has 900 rows, but y has 899"),
        ((spread(X), spread(AMOUNTS)[1:]), "X has 900 rows, but y has 899"),
        ((spread(X), None), "requires y"),
        ((spread(X), spread(AMOUNTS * np.inf)), "y contains infinity"),
        ((spread(np.where(X > 3, np.nan, X)), AMOUNTS), "contains NaN"),
        ((spread(X)[:0], AMOUNTS[:0]), "0 sample"),
        ((spread(AMOUNTS), AMOUNTS), "got a 1D array"),
        ((spread(X[:, :, None]), AMOUNTS), "one or two dimensions"),
        ((dask.delayed(X), AMOUNTS), "Dask array or data frame"),
        ((spread(X), AMOUNTS, spread(0 * WEIGHTS)), "zero for every row"),
        ((spread(X), AMOUNTS, spread(-WEIGHTS)), "not negative"),
    ],
)
def test_bad_input_is_named(client, arguments, message):
    with pytest.raises(ValueError, match=message):
        gm.KernelRidge(**LOW_RANK).fit(*arguments)


def test_an_auto_model_is_certified_on_rows_that_the_cluster_left_out(client, monkeypatch):
    monkeypatch.setattr(split, "MOST_EXACT_ROWS", 200)
    table = plants(ROWS).mask(rng.random((ROWS, 6)) < [0.05, 0, 0, 0.05, 0, 0])
    table.loc[[3, 4, 5, 6], "kind"] = "rare"
    columns, lazy = ["width", "length", "soil"], frame_of(table)
    model = gm.AutoClassifier(rank=50).fit(lazy[columns], lazy.kind)
    held = table.iloc[model.holdout_rows_]
    wrong = np.mean(model.predict(held[columns]) != held.kind)
    assert model.certificate_.bound == gm.certify(model, held[columns], held.kind).bound
    assert wrong < model.certificate_.bound < 0.2
    assert model.classes_.tolist() == ["fern", "moss", "rare"]
    assert model.score(lazy[columns], lazy.kind) == model.score(table[columns], table.kind)

    # The same machine, fitted here to every other row.
    rest = table.drop(held.index)
    rows = model.encoder_.transform(as_table(rest[columns]))
    local = clone(model.estimator_).fit(rows, model.classes_.searchsorted(rest.kind))
    assert_allclose(model.estimator_.dual_coef_, local.dual_coef_, rtol=1e-4, atol=1e-4)
    with pytest.warns(UserWarning, match="evidently trained"):
        gm.certify(model, rest[columns], rest.kind)


def test_targets_beyond_the_sample_do_not_break_an_auto_model(client, monkeypatch):
    monkeypatch.setattr(split, "MOST_EXACT_ROWS", 200)
    truth = np.exp(X[:, 0])
    y = np.r_[truth[:-2], -1, 1e9]
    model = gm.AutoRegressor(rank=50, holdout=0).fit(spread(X), spread(y))
    assert np.median(np.abs(model.predict(X) - truth)) < 0.05
    assert model.choices_[-1].startswith("Left out")


def test_cells_are_solved_on_the_workers_as_they_are_here(client, monkeypatch):
    ridge = gm.KernelRidge(0.1, kernel=RBF(0.7), cells=100, rank=10, random_state=0)
    with distributed.get_task_stream() as stream:
        remote = clone(ridge).fit(spread(X, FEW_CHUNKS), spread(AMOUNTS, FEW_CHUNKS))
    assert any("gramian_job" in str(task["key"]) for task in stream.data)
    assert_allclose(remote.predict(X), ridge.fit(X, AMOUNTS).predict(X), atol=1e-6)

    monkeypatch.setattr(split, "MOST_EXACT_ROWS", 200)
    monkeypatch.setattr(cells, "FEWEST_ROWS", 500)
    monkeypatch.setattr(cells, "_WORTH_FINER", 1.0)
    model = gm.AutoClassifier().fit(spread(X, FEW_CHUNKS), spread(LABELS, FEW_CHUNKS))
    assert "logistic" in model.choices_[0] and model.plan_.solver == "backfitting"
    assert model.certificate_.bound < 0.35


def folder_of(table, folder):
    for name, rows in {"a": table[:200], "b": table[:0], "c": table[200:]}.items():
        rows.to_parquet(folder / f"{name}.parquet")
    return folder


def test_the_command_fits_a_folder_on_the_cluster(client, tmp_path):
    table = plants(500)
    table.loc[:9, "kind"], table.loc[490:, "kind"] = None, table.kind[490:].str.upper()
    out, flags = tmp_path / "m.gram", ["--scheduler", client.scheduler.address, "--json"]
    fit = ["fit", folder_of(table, tmp_path), "--target", "Kind", "--drop", "mass", *flags]
    said = gramian(*fit, "--out", out, "--report", tmp_path / "m.html").json
    assert (said["rows"], said["rows_without_target"]) == (490, 10)
    assert said["classes"] == ["fern", "moss"]
    assert said["certificate"]["bound"] < 0.15
    new = plants(200, seed=1)
    assert gm.load(out).score(new, new.kind) > 0.9


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.drop(columns="soil"), "'a.parquet' and 'd.parquet' has the column 'soil'"),
        (lambda t: t.assign(width=[*"123456789", "wide"]), "d.parquet: Row 10, column 'width'"),
    ],
)
def test_a_bad_file_on_the_cluster_is_named(client, tmp_path, damage, message):
    damage(plants(10)).to_parquet(folder_of(plants(300), tmp_path) / "d.parquet")
    result = gramian("fit", tmp_path, "--target", "kind", "--scheduler", client.scheduler.address)
    assert result.status == 1 and message in result.err
