"""Kernels on strings, texts and graphs."""
