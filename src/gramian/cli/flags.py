"""The flags that several commands share, in groups, and how a command takes them."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gramian.cli.run import Run
from gramian.reports.answer import Answer

Command = Callable[..., Answer | None]


def option(metavar: str | None, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **limits)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def chance(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("give a number between 0 and 1.")
    return value


def chances(text: str | None) -> list[float]:
    try:
        values = [float(part) for part in text.split(",")] if text is not None else []
    except ValueError:
        values = [0.0]
    if not all(0 < value < 1 for value in values):
        raise typer.BadParameter("give numbers between 0 and 1.", param_hint="'--quantiles'")
    return list(dict.fromkeys(values))


def above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("give a number above 0.")
    return value


Data = Annotated[
    Path, argument("DATA", "CSV, TSV, Parquet, xlsx or svmlight; - is standard input.")
]
Model = Annotated[Path, argument("MODEL", "A model file, from fit --out.")]
Drop = Annotated[list[str] | None, option("COLUMN", "Leave this column out. Repeatable.")]
Keep = Annotated[list[str] | None, option("COLUMN", "Copy this column to the output. Repeatable.")]
Group = Annotated[
    str | None,
    option("COLUMN", "Rows with one value here belong together, as a patient's visits do."),
]
By = Annotated[str | None, option("COLUMN", "A bound or a threshold for each level of this.")]
Weight = Annotated[str | None, option("COLUMN", "How much each row counts.")]
Time = Annotated[
    str | None, option("COLUMN", "The model is for later rows: learn from all, and backtest it.")
]
KernelText = Annotated[str | None, option("TEXT", "A kernel, such as 'Matern(nu=2.5) + Linear()'.")]
Delta = Annotated[float, option("CHANCE", "The chance that the bound is wrong.", callback=chance)]
Coverage = Annotated[
    float, option("SHARE", "For regression: the share of rows to cover.", callback=chance)
]


def output(
    as_json: Annotated[bool, option(None, "Print one JSON object.", "--json")] = False,
    quiet: Annotated[bool, option(None, "Show no progress.", "--quiet")] = False,
) -> None:
    """Flags of every command."""


def analysis(
    report: Annotated[Path | None, option("FILE.html", "Write a page with the plots.")] = None,
    seed: Annotated[int, option("N", "Fixes every random choice.", min=0, max=2**32 - 1)] = 0,
) -> None:
    """Flags of the commands that study data."""


def resources(
    jobs: Annotated[int | None, option("N", "Threads; by default all cores.", min=1)] = None,
    memory_limit: Annotated[str | None, option("SIZE", "Working memory, such as 2GB.")] = None,
) -> None:
    """Flags of the commands whose work grows with the rows."""


def reading(
    encoding: Annotated[str | None, option("NAME", "The file's, if not UTF-8: cp1252.")] = None,
    separator: Annotated[str | None, option("CHAR", "Between cells: a character, or tab.")] = None,
    decimal: Annotated[str | None, option("MARK", "In numbers: a point or a comma.")] = None,
    date_order: Annotated[str | None, option("ORDER", "In dates: dmy, mdy or ymd.")] = None,
    na: Annotated[list[str] | None, option("WORD", "Marks a missing value. Repeatable.")] = None,
    header_line: Annotated[int | None, option("N", "The line of names; 0 if none.")] = None,
    skip_line: Annotated[
        list[int] | None, option("N", "This line is not data. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None,
    category: Annotated[
        list[str] | None, option("COLUMN", "Codes, not measurements. Repeatable.")
    ] = None,
) -> None:
    """The fields of `ReadOptions`."""


def with_flags(command: Command, *groups: Callable[..., None]) -> Callable[..., None]:
    """A function for Typer, which takes the groups' flags and hands `command` a `Run` of them."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = [flag for group in groups for flag in inspect.signature(group).parameters.values()]

    def invoke(context: typer.Context, **values: Any) -> None:
        flags = {flag.name: values.pop(flag.name) for flag in shared}
        inputs = [v for name, v in values.items() if isinstance(v, Path) and name != "out"]
        run = Run(flags, inputs, context.obj or ())
        run.execute(lambda: command(run, **values))

    context = inspect.signature(invoke).parameters["context"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (context, *own, *shared)]
    invoke.__dict__["__signature__"] = inspect.Signature(parameters)
    invoke.__annotations__ = {p.name: p.annotation for p in parameters}
    invoke.__name__, invoke.__doc__ = command.__name__, command.__doc__
    return invoke
