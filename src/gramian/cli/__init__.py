"""The `gramian` command. Nothing heavy is imported until a command runs."""

from gramian.cli.commands import main

__all__ = ["main"]
