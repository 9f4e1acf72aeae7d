"""Fast kernel methods with learned kernels and error certificates."""
