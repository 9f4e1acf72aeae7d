"""The quadratic program of the support vector machines, and its solver."""
