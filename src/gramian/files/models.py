"""Model files. They hold data only, so opening one never runs code from it."""

from __future__ import annotations

import contextlib
import os
import reprlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gramian.files.archive import Archive, write_archive
from gramian.files.atomic import MODEL, replacing
from gramian.files.reading import Reader
from gramian.files.schema import FORMAT
from gramian.files.schema.data import reading_from_1
from gramian.files.writing import Writer
from gramian.kernels.base import Kernel
from gramian.version import __version__

_SUMMARY = {"version": str, "class": str, "kernel": str | None, "functions": list}


def save(
    model: Any, path: str | os.PathLike[str], *, notes: Mapping[str, Any] | None = None
) -> None:
    """Write an estimator, a kernel or a `Function` to a file, whole or not at all.

    The file holds the rows that the model predicts from, so it is as private as they are.

    Args:
        model: Functions of your own in its kernel are recorded by name, to be given to `load`.
        path: The file, by convention ending in `.gram`.
        notes: Plain data to keep beside the model.

    Raises:
        ValueError: If the model holds something that a file cannot, such as a lambda, or if
            `path` is a file of another kind.

    Examples:
        >>> import tempfile
        >>> from gramian.kernels import RBF
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save(2 * RBF(0.5), f"{folder}/kernel.gram")
        ...     load(f"{folder}/kernel.gram")
        2.0 * RBF(lengthscale=0.5)
    """
    writer = Writer()
    kernel = model if isinstance(model, Kernel) else getattr(model, "kernel_", None)
    kernel = kernel or getattr(model, "kernel", None)
    with _failing_as(f"Cannot save this {type(model).__name__}", ValueError):
        contents = {"model": writer.encode(model), "notes": writer.encode(notes or {}, "notes")}
        manifest = {
            "gramian_format": FORMAT,
            "version": __version__,
            "class": type(model).__name__,
            "kernel": str(kernel) if isinstance(kernel, Kernel | str) else None,
            "functions": sorted(writer.functions),
        }
        with replacing(path, MODEL) as temporary:
            write_archive(temporary, manifest | contents, writer.arrays)
            # A file past one of the limits must be refused now, while the model still exists.
            if temporary.is_file():
                with temporary.open("rb") as file:
                    _model(Archive(file), writer.functions)


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """Read what `save` wrote.

    Args:
        path: The file.
        functions: Your own functions and kernel classes by name, if the model uses any.

    Raises:
        ValueError: If the file is not a model, is damaged, exceeds a limit or needs a function.
    """
    with _opened(path) as archive:
        return _model(archive, functions or {})


def describe(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What a file holds, without building its model.

    Returns:
        `format`, the `version` of Gramian that wrote it, the model's `class`, the text of its
        `kernel`, the names of the `functions` that `load` needs, the `notes`, and its `bytes`.
    """
    with _opened(path) as archive:
        manifest = _manifest(archive)
        written_in = manifest["gramian_format"]
        notes = dict(Reader(archive, written_in, {}).decode(manifest["notes"]))
        summary = {name: manifest[name] for name in _SUMMARY}
        return {"format": written_in, **summary, "notes": notes, "bytes": archive.size}


def _manifest(archive: Archive) -> dict[str, Any]:
    manifest = archive.manifest()
    if not isinstance(manifest, dict) or "gramian_format" not in manifest:
        raise ValueError("it is a zip, but not a Gramian model file.")
    if manifest["gramian_format"] not in range(1, FORMAT + 1):
        raise ValueError(
            f"it has format {reprlib.repr(manifest['gramian_format'])}, but Gramian "
            f"{__version__} reads formats up to {FORMAT}. Upgrade Gramian."
        )
    archive.require_unaltered()
    for name, kind in (_SUMMARY | {"model": object, "notes": dict}).items():
        if name not in manifest or not isinstance(manifest[name], kind):
            raise ValueError(f"its manifest has no valid {name!r}.")
    return manifest


def _model(archive: Archive, functions: Mapping[str, Callable[..., Any]]) -> Any:
    manifest = _manifest(archive)
    if missing := [name for name in manifest["functions"] if name not in functions]:
        raise ValueError(
            f"its kernel uses code that a model file cannot hold: {reprlib.repr(missing)}. In "
            f"Python, pass it by name: load(path, functions={{{missing[0][:40]!r}: ...}})."
        )
    written_in = int(manifest["gramian_format"])
    model = Reader(archive, written_in, functions).decode(manifest["model"])
    if written_in < 3:
        reading_from_1(model, manifest["notes"]["dict"][0])
    return model


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Archive]:
    # Whatever a damaged file makes zipfile, zlib, NumPy or a constructor raise is one refusal.
    with Path(path).open("rb") as file, _failing_as(f"Cannot load {path}", Exception):
        yield Archive(file)


@contextlib.contextmanager
def _failing_as(failure: str, caught: type[Exception]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except caught as error:
        if isinstance(error, RecursionError):
            raise ValueError(f"{failure}: it is nested too deeply.") from None
        reason = str(error)[:500]
        if type(error) is not ValueError:
            reason = f"it is damaged ({type(error).__name__}: {reason})."
        raise ValueError(f"{failure}: {reason}") from error
