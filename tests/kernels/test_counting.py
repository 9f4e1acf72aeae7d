"""Kernels on words and substrings: their weights, their preparation and their memory."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from kernel_cases import matrix, spectrum, strings, texts, tfidf
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import gramian as gm
from gramian.data.rows import as_rows
from gramian.gram import KernelGram
from gramian.kernels import RBF, Spectrum, Tfidf, WeightedDegree, parse
from gramian.kernels.structured import counts
from gramian.kernels.structured.counts import prepared_once
from gramian.runtime import Runtime

TRAINING, NEW = texts(60), [*texts(9, 1), "tea and words that are new"]
Y = np.random.default_rng(0).normal(size=60)


def test_new_rows_get_the_weights_of_the_training_rows():
    formula = tfidf(TRAINING, 2, 1, True)
    K, beside = matrix(formula, TRAINING, TRAINING), matrix(formula, NEW, TRAINING)
    model = gm.KernelRidge(kernel=Tfidf().on("note"), fit_intercept=False)
    model.fit(pd.DataFrame({"note": TRAINING}), Y)
    expected = KernelRidge(kernel="precomputed").fit(K, Y).predict(beside)
    assert_allclose(model.predict(pd.DataFrame({"note": NEW})), expected, atol=1e-9)
    # The support vectors are only some of the rows.
    machine = gm.SVR(kernel="Tfidf()", epsilon=1).fit(TRAINING, Y)
    expected = gm.SVR(kernel="precomputed", epsilon=1).fit(K, Y).predict(beside)
    assert_allclose(machine.predict(NEW), expected, atol=5e-3)


def test_weights_count_as_copies_of_a_text():
    copies = np.arange(60) % 3
    repeated = np.array(TRAINING, object).repeat(copies)
    assert Tfidf(min_df=3).resolve(TRAINING, copies) == Tfidf(min_df=3).resolve(repeated)
    assert Tfidf().resolve(TRAINING, np.full(60, 2.0**-20)) == Tfidf().resolve(TRAINING)


def test_texts_without_words_resemble_nothing():
    assert not Tfidf()(["", "a ?"]).any()
    assert not Tfidf()(["tea"], ["", "a"]).any()


def test_a_text_names_its_vocabulary():
    kernel = Tfidf().resolve(["only this test has these words"])
    text = str(kernel)
    assert len(text) < 120 and parse(text) == kernel != Tfidf().resolve(NEW)
    del kernel
    gc.collect()
    with pytest.raises(ValueError, match="Write vocabulary='auto'"):
        parse(text)


@pytest.mark.parametrize("kernel", [Spectrum(2), WeightedDegree(3), Tfidf()], ids=str)
def test_pieces_change_no_value(kernel, monkeypatch):
    expected = kernel(NEW, TRAINING)
    monkeypatch.setattr(counts, "_PIECE", 50)
    assert_allclose(kernel(NEW, TRAINING), expected, atol=1e-12)


@pytest.mark.parametrize("stored_rows", [0, 100])
@pytest.mark.parametrize("single", [False, True])
def test_a_search_counts_its_strings_once(stored_rows, single, monkeypatch):
    calls, original = [], Spectrum._occurrences
    monkeypatch.setattr(Spectrum, "_occurrences", lambda *a: calls.append(1) or original(*a))
    monkeypatch.setattr(counts, "_MOST_STORED_ROWS", stored_rows)
    rows, runtime = as_rows({"s": strings(60), "x": Y}), Runtime(2)
    batches = np.random.default_rng(0).integers(60, size=(6, 20))
    K = matrix(spectrum(2), strings(60), strings(60))

    def values(batch):
        kernel = (int(batch[0]) * Spectrum(2)).on("s") + 0 * RBF(1).on("x")
        return KernelGram(kernel, rows[batch], None, runtime, single).block()

    with prepared_once(Spectrum(2).on("s") * RBF(1).on("x"), rows, runtime, single):
        for batch, found in zip(batches, runtime.map(values, batches), strict=True):
            assert_allclose(found, batch[0] * K[np.ix_(batch, batch)])
        assert len(calls) == 1
        own = rows.column("s")
        assert_allclose(Spectrum(2)(NEW, own), matrix(spectrum(2), NEW, own))
        assert_allclose(Spectrum(2)(own, NEW), matrix(spectrum(2), own, NEW))
        assert_allclose(Spectrum(3)(own[:9]), matrix(spectrum(3), own[:9], own[:9]))
    calls.clear()
    values(batches[0])
    assert calls


@pytest.mark.parametrize("kernel", [Spectrum(8), WeightedDegree(3), Tfidf(3)], ids=str)
def test_long_texts_keep_to_the_memory_limit_or_are_refused(kernel):
    letters = np.random.default_rng(0).choice(list("abcdefghijk   "), (8, 40_000))
    long = ["".join(row) for row in letters]
    gm.KernelRidge(kernel=kernel).fit(NEW, Y[:10])
    outcomes = set()
    for limit in (2e7, 4e7, 1.6e8):
        tracemalloc.start()
        try:
            gm.KernelRidge(kernel=kernel, memory_limit=limit).fit(long, Y[:8])
            outcomes.add("fitted")
        except MemoryError as refusal:
            assert "Counting the patterns of 8 rows" in str(refusal)
            outcomes.add("refused")
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < limit
    assert outcomes == {"fitted", "refused"}
