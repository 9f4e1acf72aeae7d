"""Learning a kernel, and choosing the estimator and the form that it is solved in."""
