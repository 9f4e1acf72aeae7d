"""How a command's results are written."""
