"""Programs that follow the manual keep working.

The record holds what the manual and the API reference show, and nothing else. A release may add to
it: `python tests/test_public_interface.py` records the present interface. An entry is taken out by
hand, together with its upgrade step in CHANGELOG.md.
"""

import inspect
import json
import re
from pathlib import Path

import pandas as pd
from estimator_cases import APART, AUTO, MACHINES, cloud, fitted
from sklearn.utils import all_estimators
from typer.main import get_command

import gramian as gm
from gramian.cli.app import Family, Task, app

RECORD = Path(__file__).with_name("fixtures") / "public_interface.json"
DOCS = RECORD.parents[2] / "docs"


def arguments(function):
    """Each as `name=default`, after its position if it has one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    texts = [
        f"{position}:" * (p.kind <= p.POSITIONAL_OR_KEYWORD) + str(p.replace(annotation=p.empty))
        for position, p in enumerate(parameters)
    ]
    return [re.sub(r"<.* at 0x\w+>", "...", text) for text in texts]


def members(kind):
    """The methods and properties that Gramian defines. The rest vary with scikit-learn."""
    for base in kind.__mro__:
        for name in vars(base) if base.__module__.startswith("gramian") else ():
            if name == "__call__" or not re.fullmatch(r"_.*|set_\w+_request", name):
                member = getattr(kind, name)
                if callable(member) or isinstance(member, property):
                    yield name, arguments(member) if callable(member) else []


def library():
    for module in (gm, *(getattr(gm, name) for name in gm._SUBPACKAGES)):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, arguments(value)
            if inspect.isclass(value):
                yield from ((f"{path}.{member}", found) for member, found in members(value))


def shown(name):
    """The words of the user's manual, and of the docstrings of this estimator."""
    pages = [
        page for page in DOCS.glob("*.md") if page.stem not in ("architecture", "model-format")
    ]
    texts = [page.read_text("utf-8") for page in [DOCS.parent / "README.md", *pages]]
    texts += [base.__doc__ or "" for base in getattr(gm, name).__mro__]
    # The manual promises scikit-learn's fitted attributes under the same names.
    peers = [kind for own, kind in all_estimators() if own in (name, name.removesuffix("CV"))]
    return {"n_features_in_", *re.findall(r"\w+", " ".join(texts + [p.__doc__ for p in peers]))}


def attributes():
    X, signal, _ = cloud(40, width=2)
    for name in MACHINES + APART + AUTO:
        model = fitted(name, pd.DataFrame(X, columns=["a", "b"]), signal)
        own = {own for own in vars(model) if own[0] != "_" == own[-1]}
        yield from ((f"gramian.{name}.{found}", []) for found in own & shown(name))


def flag(position, parameter):
    name = parameter.opts[0] if parameter.opts[0].startswith("-") else f"{position}:"
    return name if parameter.required else f"{name}={parameter.default}"


def commands():
    for name, command in get_command(app).commands.items():
        yield f"gramian {name}", [flag(*numbered) for numbered in enumerate(command.params)]
    for name, choices in {"--task": Task, "--model": Family}.items():
        yield from ((f"gramian fit {name} {choice}", []) for choice in choices)


def interface():
    return dict(sorted([*library(), *attributes(), *commands()]))


def test_nothing_recorded_is_gone_or_changed():
    now = interface()
    for name, recorded in json.loads(RECORD.read_text("utf-8")).items():
        assert name in now
        assert set(recorded) <= set(now[name]), name
        added = set(now[name]) - set(recorded)
        assert all("=" in new or "*" in new for new in added), f"{name} needs more than it did"


def test_everything_public_is_documented():
    reference = (DOCS / "api.md").read_text("utf-8")
    for module in (gm, *(getattr(gm, name) for name in gm._SUBPACKAGES)):
        assert f"::: {module.__name__}" in reference
        assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


if __name__ == "__main__":
    test_nothing_recorded_is_gone_or_changed()
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in interface().items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
