"""Kernels as text: reading them, and showing them."""
