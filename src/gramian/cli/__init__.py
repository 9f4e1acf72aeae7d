"""The `gramian` command. Nothing heavy is imported until a command runs."""

from gramian.cli.app import main

__all__ = ["main"]
