"""Every sample in the README, the manual and the docstrings runs.

A page's `python` blocks share one namespace, and run in an empty folder, in order with the
`gramian` lines of its `sh` blocks. To draw the manual's pictures again:

    python tests/test_docs.py docs/examples.md docs/images
"""

import contextlib
import doctest
import importlib
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from command_line import gramian

import gramian as gm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = [module.name for module in pkgutil.walk_packages(gm.__path__, "gramian.")]
OPTIONAL = ("torch", "dask", "distributed")


def run_command(line):
    command, _, destination = line.partition(" > ")
    result = gramian(*shlex.split(command, comments=True)[1:])
    assert result.status == 0, f"{line}\n{result.err}"
    if destination:
        Path(shlex.split(destination)[0]).write_text(result.out, "utf-8")


def run_page(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # Blank lines make a traceback point into the page.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + code, page, "exec"), namespace)
        elif language == "sh":
            for line in re.findall(r"^gramian .*", code.replace("\\\n", " "), re.MULTILINE):
                run_command(line)


@contextlib.contextmanager
def in_scratch(folder):
    plt.switch_backend("agg")
    try:
        with contextlib.chdir(folder):
            yield
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"needs {error.name}")
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run(page, tmp_path):
    with in_scratch(tmp_path):
        run_page(page)


def test_the_readme_links_to_every_page_and_to_nothing_else():
    targets = re.findall(r"\]\((?!https:)([^)#]+)", PAGES[0].read_text("utf-8"))
    linked = {ROOT / target for target in targets}
    assert [path for path in linked if not path.exists()] == []
    assert set(PAGES[1:]) - linked <= {ROOT / "docs" / "index.md"}


def has_examples(name):
    return ">>>" in Path(importlib.util.find_spec(name).origin).read_text("utf-8")


@pytest.mark.parametrize("name", list(filter(has_examples, MODULES)))
def test_docstring_examples_print_what_they_say(name, tmp_path):
    with in_scratch(tmp_path):
        module = importlib.import_module(name)
        results = doctest.testmod(module, verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted and not results.failed


if __name__ == "__main__":
    source, destination = (Path(argument).resolve() for argument in sys.argv[1:])
    with in_scratch(destination):
        run_page(source)
