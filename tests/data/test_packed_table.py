"""A packed table must be the plain one in every way but speed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gramian.data.table import PackedTable, Table
from gramian.kernels import RBF, Laplacian, Linear


@pytest.fixture
def plain():
    return Table(dict(zip("abcd", np.random.default_rng(0).normal(size=(4, 30)), strict=True)))


@pytest.mark.parametrize("rows", [slice(3, 9), slice(0), np.array([5, 2, 5]), np.arange(30) < 4])
@pytest.mark.parametrize("names", ["abcd", "db", "c", "aba"])
def test_rows_and_columns_are_those_of_the_plain_table(plain, rows, names):
    packed, expected = plain.packed()[rows].select(names), plain[rows].select(names)
    assert isinstance(packed, PackedTable)
    assert (packed.names, packed.shape, len(packed)) == (
        expected.names,
        expected.shape,
        len(expected),
    )
    for name in names:
        assert_array_equal(packed.column(name), expected.column(name))


def test_kernels_give_the_same_values_and_leave_the_matrix_alone(plain):
    kernel = RBF().on(["d", "a"]) + Laplacian([1, 2]).on([1, -1]) * Linear()
    packed = plain.packed()
    packed.matrix.flags.writeable = False
    assert_array_equal(kernel(packed), kernel(plain))
    assert_array_equal(kernel(plain[:5], packed), kernel(plain[:5], plain))


def test_errors_name_the_column(plain):
    with pytest.raises(ValueError, match=r"no column 'bb'\. Did you mean 'b'"):
        plain.packed().select(["a", "bb"])
    plain.columns["c"][7] = np.nan
    with pytest.raises(ValueError, match="Column 'c' contains NaN"):
        RBF(1).on(["b", "c"])(plain.packed())


@pytest.mark.parametrize("other", [np.array(["x"] * 30, object), np.arange(30) + 2**60])
def test_a_table_with_other_values_is_not_packed(plain, other):
    mixed = Table(plain.columns | {"e": other})
    assert mixed.packed() is mixed
