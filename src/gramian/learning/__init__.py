"""Choosing a kernel from data."""

from gramian.learning.diagnosis import Diagnosis, diagnose
from gramian.learning.learn import learn_kernel

__all__ = ["Diagnosis", "diagnose", "learn_kernel"]
