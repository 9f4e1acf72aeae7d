"""Tests on data: is it a kernel, do two samples differ, are two variables dependent?"""

from gramian.stats.hsic import hsic_test
from gramian.stats.mmd import mmd_test
from gramian.stats.permutation import PermutationTest
from gramian.stats.psd import PsdCheck, check_psd

__all__ = ["PermutationTest", "PsdCheck", "check_psd", "hsic_test", "mmd_test"]
