import contextlib
import random

import numpy as np
import pytest
from kernel_cases import NUMERIC, STRING, Canberra, Minkowski, RationalQuadratic, numbers, smallest

from gramian.kernels import RBF, Linear, check_kernel, parse

FUNCTIONS = {own.__name__: own for own in (smallest, RationalQuadratic, Canberra, Minkowski)}
LEAVES = [k for k in NUMERIC if not k._parts and "Stretched" not in str(k)]
FRAGMENTS = [
    *"()[],.*+-='\"#\\\n\0 019e",
    *("**", "1e999", "1e-999", "9" * 400, "1j", "None", "True", "...", "b''", "f'{x}'", "[[]]"),
    *("RBF", "Custom", ".on", ".warp", ".exp()", "__class__", "lambda: ", "*[1]", "**{}", "\ud800"),
]


def random_kernel(rng, depth):
    if not depth:
        return rng.choice(LEAVES)
    k = random_kernel(rng, depth - 1)
    other = random_kernel(rng, rng.randrange(depth))
    weight = rng.uniform(0, 2)
    return rng.choice(
        [k + other, other + k, k * other, other * k, weight * k, k + weight, k**2, k.on([2, 0, 1])]
        + [k.normalized(), k.normalized().exp(), k.warp(np.sqrt)] * (k.psd != "unknown")
    )


def mutated(rng, text):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        insert = rng.choice(["", rng.choice(FRAGMENTS), text[rng.randrange(len(text) + 1) :][:20]])
        text = text[:start] + insert + text[start + rng.choice([0, 0, 1, 5, len(text)]) :]
    return text


def test_random_composites_read_back_and_keep_the_contract():
    rng = random.Random(0)
    for _ in range(300):
        kernel = random_kernel(rng, 4)
        assert parse(str(kernel), FUNCTIONS) == kernel
    for _ in range(25):
        check_kernel(random_kernel(rng, 3), numbers(12))


@pytest.mark.filterwarnings("ignore:invalid")
def test_altered_texts_are_read_or_refused():
    rng, read = random.Random(0), 0
    texts = [str(kernel) for kernel in (*NUMERIC, *STRING)]
    for _ in range(4000):
        kernel = None
        with contextlib.suppress(ValueError):
            kernel = parse(mutated(rng, rng.choice(texts)), FUNCTIONS)
        if kernel is not None:
            assert parse(str(kernel), FUNCTIONS) == kernel
            read += 1
    assert 100 < read < 2000


def test_short_spellings():
    assert parse(" RBF(2) * 3 + 1\n") == 3 * RBF(2) + 1
    assert parse("RBF((1, 2)).on(['a', -1])") == RBF([1, 2]).on(["a", -1])
    awkward = Linear().on(["it's", 'a "b"\n', "é\\", "x_{1}\\{"])
    assert parse(str(awkward)) == awkward


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "RBF(open('made', 'w'))",
        "Custom(open)",
        "RBF().warp(lambda x: open('made', 'w'))",
        "RBF().on(f\"{open('made', 'w')}\")",
        "RBF().__class__",
        "RBF().replace(lengthscale=2)",
        "[RBF() for _ in 'ab']",
        "RBF(**{'lengthscale': 2})",
        "RBF(lengthscale=1, lengthscale=2)",
        "RBF(); RBF()",
        "2 ** 9 ** 9 ** 9 * RBF()",
        "2",
        "RBF() +",
        "RBF[1, 2]",
        "RBF([1, 2]) + RBF([_list_0])",
        "",
    ],
)
def test_only_kernels_are_read(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="Cannot read the kernel"):
        parse(text)
    assert not list(tmp_path.iterdir())


OVERSIZED = {
    "long": lambda: "RBF()" + " " * 16 * 10**6,
    "many": lambda: "+".join(["RBF()"] * 12_001),
    "many in brackets": lambda: "(" + "+".join(["RBF()"] * 20_000) + ")",
    "values": lambda: "RBF([" + "1, " * 2_000_000 + "1])",
    "quotes": lambda: "['" + "\\'[" * 300_000,
    "brackets": lambda: "(" * 9000 + "RBF()" + ")" * 9000,
    "methods": lambda: "RBF()" + ".exp()" * 33,
    "very many methods": lambda: "RBF()" + ".exp()" * 10_000,
    "signs": lambda: "-" * 20_000 + "1 * RBF()",
    "powers": lambda: "RBF()" + "**2" * 10_000,
    "weights": lambda: "RBF()" + "*2" * 33,
    "nested weights": lambda: "(" * 20 + "RBF()" + ("*2" * 10 + "+1)") * 20,
    "digits": lambda: "RBF(" + "9" * 900_000 + ")",
    "hex digits": lambda: "RBF(0x" + "f" * 900_000 + ")",
    "fields": lambda: "f'" + "{a}" * 45_000 + "'",
    "long name": lambda: "RBF(" + "a" * 900_000 + "=1)",
    "positions": lambda: f"RBF().on({[n * (2**61 - 1) for n in range(9000)]})",
    "lists": lambda: "RBF([" + "[]," * 90_000 + "])",
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_texts_past_a_limit_get_a_short_refusal(kind):
    with pytest.raises(ValueError, match="kernel") as refusal:
        parse(OVERSIZED[kind]())
    assert len(str(refusal.value)) < 400


def test_texts_at_the_limits_are_read():
    assert parse("+".join(["2 * Linear().on(0)"] * 3000))([1]) == 6000
    assert parse("Linear()" + ".normalized()" * 32)([3]) == 1
    names = [f"the {n}th column's [long, long] name + more:scaled" for n in range(20_000)]
    term = RBF(10 ** np.random.default_rng(0).uniform(-20, 20, 20_000)).on(names)
    wide = 1e30 * term + term + 1e-30
    assert parse(str(wide)) == wide
