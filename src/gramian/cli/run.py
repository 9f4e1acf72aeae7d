"""What surrounds every command: its files, warnings, progress, failures and Ctrl-C."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

from gramian.cli.output.terminal import print_json, print_text, printable
from gramian.cli.sources import sources_of
from gramian.data.words import file_name, quoted
from gramian.files.atomic import PAGE, Kind, replacing
from gramian.reports.answer import Answer

_CLEAR_PROGRESS = b"\r\x1b[2K\x1b[?25h"
_MOST_OPEN_FILES = 1024
_STOPS = ("SIGINT", "SIGTERM", "SIGBREAK")


@dataclass
class Run:
    """One command at work.

    Attributes:
        flags: The values of the shared flags that this command has.
        inputs: The files that it reads, and so must not write.
        arguments: As they were typed, for a message that suggests more.
    """

    flags: dict[str, Any]
    inputs: Sequence[Path]
    arguments: Sequence[str] = ()
    warnings: list[str] = field(default_factory=list)
    _files: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _outputs: list[Path] = field(default_factory=list)
    _committing: bool = False

    @property
    def verbose(self) -> bool:
        return sys.stderr.isatty() and not self.flags["quiet"]

    @property
    def seed(self) -> int:
        return int(self.flags["seed"])

    @property
    def resources(self) -> dict[str, Any]:
        """The arguments that every estimator shares."""
        limits = {"n_jobs": self.flags["jobs"], "memory_limit": self.flags["memory_limit"]}
        return limits | {"verbose": self.verbose}

    def output(self, path: Path, kind: Kind) -> Path:
        """Where to write what becomes `path` once the whole command has succeeded.

        Ask before the work starts, so that a wrong path costs no waiting.
        """
        if str(path) == "-":
            raise ValueError("Give the name of a file to write, not -.")
        sources = sources_of(self.inputs, path)
        is_input = path.exists() and any(os.path.samestat(path.stat(), own) for own in sources)
        if is_input or path.resolve() in [own.resolve() for own in (*self.inputs, *self._outputs)]:
            raise ValueError(f"{path} is already one of this command's files. Choose another name.")
        self._outputs.append(path)
        return self._files.enter_context(replacing(path, kind, sources))

    @contextlib.contextmanager
    def status(self, doing: str, wanted: bool = True) -> Iterator[Callable[[str], None]]:
        """A spinner for work of unknown length, and a function that changes its words."""
        if not (self.verbose and wanted):
            yield lambda doing: None
            return
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn

        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False)
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as spinner:
            task = spinner.add_task(printable(doing))
            yield lambda doing: spinner.update(task, description=doing)

    def execute(self, command: Callable[[], Answer | None]) -> None:
        try:
            with self._stopping_on_signals():
                self._execute(command)
        except (ValueError, OSError, MemoryError) as error:
            # A reader, such as `head`, may have seen enough.
            if not (unread := _is_closed_pipe(error)):
                _complain("Error", "red", *self._explained(error))
            _abandon_stdout()
            raise typer.Exit(141 if unread else 1) from None

    def _execute(self, command: Callable[[], Answer | None]) -> None:
        with warnings.catch_warnings(), self._files:
            warnings.showwarning = self._note
            warnings.simplefilter("always", UserWarning)
            report = self.flags.get("report") and self.output(self.flags["report"], PAGE)
            answer = command()
            if answer and report:
                with self.status("Drawing the report"):
                    from gramian.reports.page import page

                    text = page(answer, self.warnings, list(map(file_name, self.inputs)))
                    report.write_text(text, "utf-8", "replace")
            self._commit()
        if answer and self.flags["as_json"]:
            print_json(answer, self.warnings)
        elif answer:
            print_text(answer)
        sys.stdout.flush()
        for warning in self.warnings:
            _complain("Warning", "yellow", warning)

    def _commit(self) -> None:
        """Put the files in place. Ctrl-C comes too late now: it would leave only some of them."""
        self._committing = True
        self._files.close()
        self._outputs.clear()
        self._committing = False

    def _note(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in self.warnings:
            self.warnings.append(str(message))

    def _explained(self, error: Exception) -> list[str]:
        """In lines. Only the faults of a table, which quote every cell, take more than one."""
        if isinstance(error, OSError) and error.strerror:
            if error.filename in map(str, self.inputs):
                return [f"Cannot read {error.filename}: {error.strerror}."]
            written = " and ".join(map(str, self._outputs)) or "the output"
            return [f"Cannot write {written}: {error.strerror}."]
        message = str(error) or "There is not enough memory."
        if (remedy := getattr(error, "flags", None)) is None:
            return [message.replace("memory_limit", "--memory-limit")]
        lines = message.split("\n")
        if len(lines) > 1 and remedy:
            lines[-1] = "If those are right, run: " + quoted("gramian", *self.arguments, *remedy)
        return lines

    @contextlib.contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """Tidy up and leave from the handler, since compilers and imports swallow exceptions."""

        def stop(number: int, _: object) -> None:
            if self._committing:
                return
            try:
                os.closerange(3, _MOST_OPEN_FILES)  # Windows deletes no file that is open.
                self._files.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)
                os.write(2, _CLEAR_PROGRESS * self.verbose + b"Interrupted.\n")
            finally:
                os._exit(128 + number)

        known = (number for number in signal.Signals if number.name in _STOPS)
        heeded = (number for number in known if signal.getsignal(number) != signal.SIG_IGN)
        before = {number: signal.signal(number, stop) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls a write to one an invalid argument."""
    unnamed = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and unnamed)


def _complain(label: str, colour: str, *lines: str) -> None:
    message = "\n".join(map(printable, lines))
    typer.echo(f"{typer.style(label + ':', fg=colour, bold=True)} {message}", err=True)


def _abandon_stdout() -> None:
    """Drop what cannot be written, or Python would complain of it again on leaving."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
