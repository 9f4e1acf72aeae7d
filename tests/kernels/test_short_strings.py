"""String kernels on strings that hold no pattern."""

import pytest

from gramian.kernels import Spectrum

pytestmark = pytest.mark.filterwarnings("error")


def test_strings_shorter_than_the_pattern():
    pairs = [("ACGTAC", "ACGTAC"), ("AAAAA", "AAAA"), ("AC", "ACGT")]
    assert [Spectrum(3)([s], [t]).item() for s, t in pairs] == [4, 6, 0]
    assert Spectrum(3).normalized()(["AC"], ["ACGT"]).item() == 0
