"""Random texts. Each is refused, or does what Python does with it, and nothing else happens."""

import math
import random
import warnings

import numpy as np
import pytest

import ravine
from ravine.rules import ALL_RULES
from ravine.rules.text import RuleTextError, library, of_built_in
from tests.rules.plain_loop import BOWL, START

NAMES = ["x", "g", "g", "a", "b", "lr", "step", "state.v", "state.t"]
NUMBERS = ["0", "1", "2", "3", "0.5", "-1.5", "1e-3", "70", "1e300", "True", "(np.pi + 0)"]
SIGNS = [*"++--***/", "/", "**", "//", "%", "@", "&", "|", "<", ">=", "==", "and", "or"]
CALLS = sorted(library.LIBRARY)


def random_expression(rng, depth):
    def part():
        return random_expression(rng, depth - 1)

    choice = rng.random()
    if depth == 0 or choice < 0.2:
        return rng.choice(NAMES if rng.random() < 0.7 else NUMBERS)
    if choice < 0.6:
        return f"({part()} {rng.choice(SIGNS)} {part()})"
    if choice < 0.85:
        name = rng.choice(CALLS)
        count = rng.choice(library.LIBRARY[name].counts[:3])
        return f"{name.replace('numpy', 'np')}({', '.join(part() for _ in range(count))})"
    forms = [
        "(-{})",
        "(not {})",
        "({} if {} else {})",
        "({} < {} <= {})",
        "({}).sum()",
        "({}).copy()",
    ]
    return rng.choice(forms).format(part(), part(), part())


def random_block(rng, depth, in_loop=False):
    lines = []
    for _ in range(rng.randint(1, 2)):
        choice, value = rng.random(), random_expression(rng, 2)
        if depth == 0 or choice < 0.65:
            target = rng.choice(["g", "g", "a", "b", "x", "state.v", "state.t"])
            lines.append(f"{target} {rng.choice(['=', '=', '+=', '*='])} {value}")
            continue
        head = rng.choice([f"if np.sum({value}) > 0:", "if step % 2:", "for b in range(3):"])
        body = random_block(rng, depth - 1, in_loop or head.startswith("for"))
        if in_loop and rng.random() < 0.4:
            body.append(rng.choice(["break", "continue"]))
        lines += [head, *(f"    {line}" for line in body)]
    return lines


def random_rule(rng):
    body = ["g = gradient(x)", "a, b = 0.5, 2", *random_block(rng, 2), *random_block(rng, 1)]
    lines = [*body, "return x - lr * g + (a + b + state.v + state.t) / 64"]
    return "def mine(x, gradient, state, step, lr):\n" + "".join(f"    {one}\n" for one in lines)


def path_or_refusal(rule):
    try:
        with warnings.catch_warnings(action="ignore"):
            return ravine.run(BOWL, method=rule, start=START, lr=0.1, steps=4).positions
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        return error


def check_against_python(text):
    """Whether it ran. It is only safe to give Python a text that the reader has run."""
    ours = path_or_refusal(ravine.rule(text))
    if isinstance(ours, Exception):
        assert isinstance(ours, RuleTextError), text
        if any(words in ours.reason for words in ("limit", "as long as x", "one number, but a")):
            return False
    names = {"np": np, "math": math}
    exec(text, names)
    pythons = path_or_refusal(ravine.rule(names["mine"]))
    if isinstance(ours, Exception):
        assert isinstance(pythons, Exception), text
        return False
    if ravine.rule(text).trace or not ravine.rule(names["mine"]).trace:
        np.testing.assert_array_equal(ours, pythons, err_msg=text)
    else:  # Too long to trace as text, so NumPy's functions round where a trace's did.
        np.testing.assert_allclose(ours, pythons, rtol=1e-9, err_msg=text)
    return True


@pytest.mark.parametrize("seed", range(2))
def test_random_rules_do_what_python_does(seed):
    rng = random.Random(seed)
    ran = [check_against_python(random_rule(rng)) for _ in range(60)]
    assert sum(ran) > 15


PIECES = [
    *"()[]{}:,.=*-^\\'\"#\n\t\0 9",
    *["**", "lambda", "import os", "__class__", "None", "state", "gradient", "np.", "while 1:"],
    *["return", "yield", "9**9**9", "10**18", ".shape", "...", "if", " for k in ", "1j", "\n    "],
]


def mutated(rng, text):
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(text))
        text = text[:place] + rng.choice(PIECES) + text[place + rng.choice([0, 0, 1, 5]) :]
    return text


def test_damaged_rules_are_refused_with_a_line_or_run():
    rng, read = random.Random(0), 0
    for _ in range(1500):
        text = mutated(rng, of_built_in(rng.choice(list(ALL_RULES))))
        try:
            with warnings.catch_warnings(action="ignore"):
                rule = ravine.rule(text)
        except RuleTextError as error:
            reason, line = error.reason, error.line
        else:
            read += 1
            result = path_or_refusal(rule)
            assert isinstance(result, np.ndarray | ValueError), text
            continue
        assert reason
        assert "\0" in text or 1 <= line <= text.count("\n") + 1, text
    assert read > 20
