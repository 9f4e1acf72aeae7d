"""From a file or a frame to a `Table`, to typed columns, to the features that kernels read."""
