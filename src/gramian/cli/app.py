"""The commands' arguments and help. Each imports its work when it runs, so that help is quick."""

import io
import sys
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gramian import __version__
from gramian.cli import flags
from gramian.cli.flags import (
    By,
    Command,
    Coverage,
    Data,
    Delta,
    Drop,
    Group,
    Keep,
    KernelText,
    Model,
    Time,
    Weight,
    analysis,
    argument,
    option,
    reading,
    resources,
)
from gramian.cli.run import Run
from gramian.reports.answer import Answer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Family(StrEnum):
    auto = "auto"
    svm = "svm"
    ridge = "ridge"
    fda = "fda"


class Loss(StrEnum):
    auto = "auto"
    squared = "squared"
    poisson = "poisson"
    gamma = "gamma"
    tweedie = "tweedie"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 whatever the locale, as the readers expect.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    # Left to find them itself, Click would on Windows take `--na "*"` for a pattern of file names.
    arguments = sys.argv[1:] if arguments is None else arguments
    app(arguments, prog_name="gramian", obj=arguments)


def _command(*groups: Callable[..., None], examples: Sequence[str]) -> Callable[[Command], Command]:
    def register(command: Command) -> Command:
        # \b keeps the lines from being joined into a paragraph.
        epilog = "\n  ".join(["\b\nExamples:", *examples])
        app.command(epilog=epilog)(flags.with_flags(command, flags.output, *groups))
        return command

    return register


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gramian {__version__}")
        raise typer.Exit


@app.callback(epilog="Start with: gramian demo. Each command's --help has examples.")
def _gramian(
    version: Annotated[
        bool,
        option(None, "Print the version.", "--version", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Kernel models for tables, with a bound on how wrong they can be."""


@_command(
    analysis,
    resources,
    reading,
    examples=[
        "gramian fit penguins.csv --target species --out penguins.gram --report penguins.html",
        "gramian fit loans.csv --target defaulted --recall 0.8 --out loans.gram",
        "gramian fit sales.csv --target price --time sold_on --out prices.gram",
        "gramian fit policies.csv --target claims --exposure years --monotone bonus=-1",
        "gramian fit visits.xlsx --target cost --group patient --drop notes",
        "gramian fit trips/ --target fare --scheduler tcp://127.0.0.1:8786 --out fares.gram",
    ],
)
def fit(
    run: Run,
    data: Data,
    target: Annotated[str, option("COLUMN", "The column to predict.")],
    out: Annotated[Path | None, option("FILE.gram", "Save the model here.")] = None,
    drop: Drop = None,
    group: Group = None,
    task: Annotated[Task | None, option(None, "By default the target's values decide.")] = None,
    model: Annotated[Family, option(None, "The kind of model.")] = Family.auto,
    kernel: KernelText = None,
    delta: Delta = 0.05,
    scheduler: Annotated[
        str | None, option("ADDRESS", "Fit a folder of Parquet files on this Dask cluster.")
    ] = None,
    time: Time = None,
    weight: Weight = None,
    positive: Annotated[
        str | None, option("LABEL", "Of two classes, the one to find; by default the rarer.")
    ] = None,
    recall: Annotated[
        float | None,
        option(
            "SHARE", "Flag rows so as to catch this share of that class.", callback=flags.chance
        ),
    ] = None,
    precision: Annotated[
        float | None,
        option(
            "SHARE", "Flag rows so that this share of the flags is right.", callback=flags.chance
        ),
    ] = None,
    cost: Annotated[
        float | None,
        option("N", "Flag rows as if a miss cost N false alarms.", callback=flags.above_zero),
    ] = None,
    time_limit: Annotated[
        float | None,
        option("SECONDS", "Search less, so as to end near this.", callback=flags.above_zero),
    ] = None,
    refit: Annotated[
        bool, option(None, "Then fit on all rows. The bound becomes an estimate.", "--refit")
    ] = False,
    holdout: Annotated[
        float | None,
        option("SHARE", "Hold out this share of the rows, not a fifth.", callback=flags.chance),
    ] = None,
    loss: Annotated[
        Loss, option(None, "For regression. By default the target decides.")
    ] = Loss.auto,
    exposure: Annotated[
        str | None, option("COLUMN", "The target is a total over this, as claims over years.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        option(
            "COLUMN=SIGN",
            "It only raises (1) or lowers (-1) the target, or the chance of the class that sorts "
            "last. Repeatable.",
        ),
    ] = None,
    by: By = None,
) -> Answer:
    """What predicts this column?

    Holds out some rows, learns a kernel and a model from the others, and bounds its error.
    """
    from gramian.cli.commands.fit import Wishes, directions, fit
    from gramian.cli.examples import Roles
    from gramian.cli.rule import Rule

    options = {"model": model.value, "kernel": kernel, "delta": delta, "time_limit": time_limit}
    rule = Rule(positive, recall, precision, cost)
    others = {"holdout": holdout or "auto", "monotone": directions(monotone)}
    wishes = Wishes(
        options | others | ({} if loss == "auto" else {"loss": loss.value}), rule, refit, out, by
    )
    roles = Roles(target, group, weight, time, drop or (), exposure)
    return fit(run, data, roles, task and task.value, wishes, scheduler)


@_command(
    resources,
    reading,
    examples=[
        "gramian predict penguins.gram new.csv --keep id --probabilities > predictions.csv",
        "gramian predict loans.gram applicants.csv --keep id --explain",
        "gramian predict prices.gram houses.parquet --intervals --out prices.csv",
    ],
)
def predict(
    run: Run,
    model: Model,
    data: Data,
    out: Annotated[Path | None, option("FILE", "Write here, not to standard output.")] = None,
    keep: Keep = None,
    probabilities: Annotated[
        bool, option(None, "Add each class's probability.", "--probabilities")
    ] = False,
    intervals: Annotated[bool, option(None, "For regression: add a range.", "--intervals")] = False,
    coverage: Coverage = 0.9,
    explain: Annotated[
        bool, option(None, "Add each row's three main reasons.", "--explain")
    ] = False,
    force: Annotated[
        bool, option(None, "Predict even if a column has changed since the fit.", "--force")
    ] = False,
    quantiles: Annotated[
        str | None, option("SHARES", "For regression: add these quantiles, such as 0.1,0.9.")
    ] = None,
) -> None:
    """What does the model say about these rows?

    Writes CSV with a column 'prediction': one row for each row of DATA, in order.
    """
    from gramian.cli.commands.predict import predict

    asked = coverage if intervals else None
    predict(
        run,
        model,
        data,
        out,
        keep or (),
        probabilities,
        asked,
        explain,
        force,
        flags.chances(quantiles),
    )


@_command(
    resources,
    reading,
    examples=[
        "gramian certify penguins.gram next-season.csv --per-class",
        "gramian certify prices.gram last-month.csv --out renewed.gram",
    ],
)
def certify(
    run: Run,
    model: Model,
    data: Data,
    target: Annotated[str | None, option("COLUMN", "By default the one that was fitted.")] = None,
    group: Group = None,
    label: Annotated[
        list[str] | None, option("OLD=NEW", "Read a label as one of the model's. Repeatable.")
    ] = None,
    per_class: Annotated[bool, option(None, "Bound each class's error.", "--per-class")] = False,
    delta: Delta = 0.05,
    coverage: Coverage = 0.9,
    out: Annotated[
        Path | None, option("FILE.gram", "Save the model with intervals and bounds from DATA.")
    ] = None,
    weight: Weight = None,
    by: By = None,
) -> Answer:
    """How wrong can it be, judged on these fresh rows?

    DATA has the true answers, and played no part in making the model.
    """
    from gramian.cli.commands.certify import certify
    from gramian.cli.examples import Roles

    options = {"delta": delta, "coverage": coverage, "by": by}
    return certify(
        run, model, data, Roles(target or "", group, weight), label or (), per_class, options, out
    )


@_command(examples=["gramian export penguins.gram --out penguins.onnx"])
def export(
    run: Run, model: Model, out: Annotated[Path, option("FILE.onnx", "Write the model here.")]
) -> Answer:
    """How does the model run without Python?

    Writes it as ONNX, with its encoding, calibration and threshold. It needs the extra [onnx].
    """
    from gramian.cli.commands.export import export

    return export(run, model, out)


@_command(examples=["gramian show penguins.gram"])
def show(run: Run, model: Model) -> Answer:
    """What is in this model file?"""
    from gramian.cli.commands.show import show

    return show(model)


@_command(
    analysis,
    resources,
    reading,
    examples=[
        "gramian embed penguins.csv --color species --report map.html",
        "gramian embed penguins.csv --target species --out map.csv --keep species",
    ],
)
def embed(
    run: Run,
    data: Data,
    target: Annotated[str | None, option("COLUMN", "Pull this column's classes apart.")] = None,
    color: Annotated[str | None, option("COLUMN", "Use this column only as the colour.")] = None,
    components: Annotated[int, option("N", "Coordinates for each row.", min=1, max=100)] = 2,
    out: Annotated[Path | None, option("FILE.csv", "Write the coordinates here.")] = None,
    keep: Keep = None,
    drop: Drop = None,
    kernel: KernelText = None,
) -> Answer:
    """What does my data look like?

    Maps the rows by kernel PCA, or with --target by kernel discriminant analysis.
    """
    from gramian.cli.commands.embed import embed

    return embed(run, data, target, color, components, out, keep or (), drop or (), kernel)


@_command(
    analysis,
    resources,
    reading,
    examples=[
        "gramian relate genes.csv symptoms.csv --report related.html",
        "gramian relate penguins.csv --left bill_length_mm --left bill_depth_mm --right sex",
    ],
)
def relate(
    run: Run,
    a: Annotated[Path, argument("A", "A table.")],
    b: Annotated[Path | None, argument("B", "The same cases in the same order; or else A.")] = None,
    left: Annotated[list[str] | None, option("COLUMN", "Take this from A. Repeatable.")] = None,
    right: Annotated[list[str] | None, option("COLUMN", "Take this from B. Repeatable.")] = None,
    drop: Drop = None,
    kernel: KernelText = None,
    kernel_right: Annotated[str | None, option("TEXT", "For B, if not --kernel.")] = None,
) -> Answer:
    """Are these two sets of columns related?

    Tests independence with HSIC, and measures the link by kernel CCA on held-out rows.
    """
    from gramian.cli.commands.relate import relate

    kernels = kernel, kernel_right or kernel
    return relate(run, a, b, left or (), right or (), drop or (), kernels)


@_command(
    analysis,
    resources,
    reading,
    examples=[
        "gramian compare 2024.csv 2025.csv --report drift.html",
        "gramian compare prices.gram this-month.csv",
    ],
)
def compare(
    run: Run,
    a: Annotated[Path, argument("A", "A table, or a model that stands for its training rows.")],
    b: Annotated[Path, argument("B", "Other rows with the same columns.")],
    drop: Drop = None,
    kernel: KernelText = None,
) -> Answer:
    """Have the data changed?

    Tests with MMD whether two tables come from one source, and ranks the columns that moved.
    Given a model, it tests each column against the summary that the model keeps.
    """
    from gramian.cli.commands.compare import compare

    return compare(run, a, b, drop or (), kernel)


@_command(
    analysis,
    resources,
    reading,
    examples=[
        "gramian suggest runs.csv --target yield --bound heat=20:90 --bound base=KOH,NaOH -n 4",
        "gramian suggest runs.csv --target cost --minimize --candidates stock.csv --out next.csv",
    ],
)
def suggest(
    run: Run,
    target: Annotated[str, option("COLUMN", "The result. A row without one is still running.")],
    data: Annotated[Path | None, argument("DATA", "The experiments so far, if any.")] = None,
    bound: Annotated[
        list[str] | None, option("COLUMN=LOW:HIGH", "Or LOW:HIGH:STEP, or A,B,C. Repeatable.")
    ] = None,
    candidates: Annotated[Path | None, option("FILE", "Choose among these rows.")] = None,
    count: Annotated[int, option("N", "Experiments to run together.", "-n", min=1, max=1000)] = 1,
    minimize: Annotated[bool, option(None, "Look for the lowest result.", "--minimize")] = False,
    out: Annotated[Path | None, option("FILE.csv", "Write the experiments here.")] = None,
    drop: Drop = None,
) -> Answer:
    """Which experiments should I run next?

    Every other column is a setting. One without a bound stays within what has been tried.
    """
    from gramian.cli.commands.suggest import suggest

    return suggest(run, data, target, bound or (), candidates, count, minimize, drop or (), out)


@_command(
    analysis,
    reading,
    examples=["gramian check 'RBF(lengthscale=0.5)' penguins.csv --drop species --report rbf.html"],
)
def check(
    run: Run,
    kernel: Annotated[str, argument("KERNEL", "A kernel, such as 'Matern(nu=2.5) + Linear()'.")],
    data: Data,
    drop: Drop = None,
) -> Answer:
    """Is this a valid, well-scaled kernel here?

    Looks at its definiteness, spectrum and bandwidth on these rows.
    """
    from gramian.cli.commands.check import check

    return check(run, kernel, data, drop or ())


@_command(analysis, resources, examples=["gramian demo --report demo.html"])
def demo(
    run: Run,
    out: Annotated[Path | None, option("FILE.gram", "Save the model here.")] = None,
) -> Answer:
    """Show what fit does, on a table that comes with scikit-learn."""
    from gramian.cli.commands.fit import demo

    return demo(run, out)
