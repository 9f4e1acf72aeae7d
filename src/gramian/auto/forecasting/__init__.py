"""Rows beyond those of the fit: later dates, and numbers outside the training range."""
