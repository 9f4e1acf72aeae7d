"""Fits in linear time: landmarks for what is broad, and exact solves in cells for what is local."""
