"""The linear system of ridge regression, in the dual and in a basis."""
