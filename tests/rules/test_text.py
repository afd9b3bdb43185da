"""A rule as text means what the same function means in Python, and anything else is refused."""

import builtins
import pickle
import re
import textwrap

import numpy as np
import pytest

import ravine
from ravine.rules import ALL_RULES, RULES
from ravine.rules.text import RuleTextError, of_built_in
from tests.rules.plain_loop import BOWL, FUNCTIONS, START, bowl_gradient, plain_loop

HEAVY_BALL = """
def mine(x, gradient, state, lr, momentum=0.9):
    state.v = momentum * state.v - lr * gradient(x)
    return x + state.v
"""


def with_body(body):
    """The body begins on line 3."""
    lines = textwrap.indent(body, "    ")
    head = "def mine(x, gradient, state, step, lr):\n    g = gradient(x)"
    return f"{head}\n{lines}\n    return x - lr * g\n"


def path_of(method, loss=BOWL, steps=30):
    return ravine.run(loss, method=method, start=START, lr=0.05, steps=steps).positions


@pytest.mark.parametrize("name", RULES)
def test_a_copy_of_a_built_in_rule_takes_its_path_to_the_last_bit(name):
    copy = ravine.rule(of_built_in(name))
    assert copy.trace
    assert copy.settings == RULES[name].settings
    runs = ravine.compare("beale", methods=[name, copy], lr=0.002, momentum=0.8, steps=60)
    np.testing.assert_array_equal(runs[copy.name].positions, runs[name].positions)


def test_a_copy_of_muon_trains_a_network_as_muon_does():
    copy = ravine.rule(of_built_in("muon"))
    runs = ravine.compare(ravine.network("xor"), methods=[ALL_RULES["muon"], copy], steps=10)
    np.testing.assert_array_equal(runs["my_muon"].losses, runs["muon"].losses)
    with pytest.raises(ValueError, match="needs a network"):
        ravine.run("beale", method=copy)


def test_types_are_ignored():
    typed = HEAVY_BALL.replace("gradient,", "gradient: Callable[[np.ndarray], np.ndarray],")
    typed = "from typing import Callable" + typed.replace("lr,", "lr: float | None,")
    np.testing.assert_array_equal(path_of(ravine.rule(typed)), path_of(ravine.rule(HEAVY_BALL)))


def test_it_has_all_that_a_traced_rule_has():
    mine = ravine.rule(HEAVY_BALL)
    assert (mine.name, mine.text, mine.family) == ("mine", HEAVY_BALL, "heavy-ball")
    exact = ravine.run("parabola", method=mine, lr=0.25, momentum=0.5, steps=2, exact=True)
    assert str(exact.positions[-1, 0]) == "7/8"
    ours, theirs = (ravine.sweep("beale", method=one, size=6) for one in (mine, "heavy-ball"))
    np.testing.assert_array_equal(ours.losses, theirs.losses)
    np.testing.assert_array_equal(path_of(pickle.loads(pickle.dumps(mine))), path_of(mine))


def test_nothing_is_compiled_or_run_as_python(monkeypatch):
    def only_to_a_tree(source, filename, mode, flags, **keywords):
        assert flags & 0x400, "PyCF_ONLY_AST"
        return compile_for_real(source, filename, mode, flags, **keywords)

    compile_for_real = compile
    path_of(
        ravine.rule(with_body("while g @ g > 1: g = g / 2")), FUNCTIONS
    )  # Imports may use them.
    monkeypatch.setattr(builtins, "compile", only_to_a_tree)
    monkeypatch.setattr(builtins, "exec", None)
    monkeypatch.setattr(builtins, "eval", None)
    path = path_of(ravine.rule(with_body("while g @ g > 4: g = g / 2")), FUNCTIONS)
    assert np.abs(path[-1]).max() < 0.1


AS_PEOPLE_SAVE_IT = {
    "indented": textwrap.indent(HEAVY_BALL, "        "),
    "Windows": "\ufeff" + HEAVY_BALL.replace("\n", "\r\n"),
    "tabs": HEAVY_BALL.replace("    ", "\t"),
    "no-break spaces": HEAVY_BALL.replace(" ", "\xa0"),
    "whole file": '"""Mine."""\nimport numpy as np\nimport ravine\n\n@ravine.rule' + HEAVY_BALL,
    "other imports": "from numpy import sqrt\nfrom ravine import rule\n@rule" + HEAVY_BALL,
    "types": HEAVY_BALL.replace("(x,", "(x: np.ndarray,").replace("9):", "9) -> np.ndarray:"),
    "a constant": "BETA = 9 / 10" + HEAVY_BALL.replace("0.9", "BETA"),
    "Greek and comments": HEAVY_BALL.replace("state.v", "state.μ").replace("(x)", "(x)  # ∇f"),
}


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_as_people_save_or_paste_it(text):
    np.testing.assert_array_equal(path_of(ravine.rule(text)), path_of(ravine.rule(HEAVY_BALL)))


AS_IN_PYTHON = [
    "h = g\nh *= 0.5",
    "state.t += 1\ng = g / math.sqrt(state.t)",
    "state.a = state.b = g + state.a / 4\nstate.a *= 0.5\ng = state.b",
    "if not hasattr(state, 'first'):\n    state.first = g.copy()\ng = g + state.first / 9",
    "v = getattr(state, 'v', None)\nstate.v = g if v is None else g + v / 2\ng = state.v",
    "a, b = g, x\na, b = b, a\ng = b + a / 7",
    "for k in range(1, 8, 2):\n    if k == 3: continue\n    if k > 5: break\n    g = g + x / k",
    "for k in (1, 2.5):\n    if step > 9: return x\n    g = g / k",
    "while np.linalg.norm(g, ord=np.inf) > 1:\n    g = g / 2",
    "g = g * (1 < step <= 5 or 0.5) * (step and 0.9)",
    "g = np.where((g > 0) & ~(x > 1), g, g / 2).clip(-1, 1) + np.zeros(x.shape) + np.ones(len(x))",
    "max = 2\ng = g / max + -2**2 * (step // 3 % 2) / x.size / 100",
    "if step % 2 and g @ x > 0 or step < 3:\n    g = 2 * g\nelif step > 20:\n    g = -g",
]


@pytest.mark.parametrize("body", AS_IN_PYTHON)
@pytest.mark.parametrize("loss", [BOWL, FUNCTIONS], ids=["formula", "functions"])
def test_it_means_what_python_means(body, loss):
    text, names = "import math\nimport numpy as np\n" + with_body(body), {}
    exec(text.replace("math.sqrt(state.t)", "np.sqrt(state.t)"), names)
    expected = plain_loop(
        names["mine"], bowl_gradient, START, 30, zeros="attr(" not in body, lr=0.05
    )
    np.testing.assert_allclose(path_of(ravine.rule(text), loss), expected, rtol=1e-12)


REFUSED = {
    "import os": "`import` here",
    "__import__('os')": "does not know `__import__`",
    "g = open('f')": "does not know `open`",
    "print(g)": "does not know `print`. The lab's",
    "g = x.tofile('f')": "`.tofile`",
    "g = x.__class__": "`.__class__`",
    "g = state.__dict__": "cannot begin with `_`",
    "state._work = 0": "cannot begin with `_`",
    "g = getattr(x, 'base', 0)": "only for the state",
    "g = np.load(x)": "cannot use `np.load`",
    "g = np.random.normal()": "cannot use `np.random.normal`",
    "g = np.sqr(g)": "Did you mean 'np.sqrt'",
    "g = sqrt(g)": "Write `np.sqrt`",
    "g = np.add(g, g, x)": "takes 2 values, but here it has 3",
    "g = np.sum(g, axis=0)": "does not take `axis=`",
    "g = round(5, -10**9)": "takes 1 value",
    "np.pi = 3": "cannot assign to `np.pi`",
    "x.shape = 1": "cannot assign to `x.shape`",
    "g = x.shape * 10**9": "`.shape`",
    "f = np.sqrt": "is a function",
    "f = gradient": "is a function",
    "s = state": "Name a part of the state",
    "state = 1": "needs `state` as it is",
    "g = x[0]": "indexing",
    "state['v'] = g": "no dictionary",
    "g = state.get('v', 0)": "no dictionary",
    "if 'v' not in state: pass": "no dictionary",
    "state.speed = g + state.sped": "`state.sped` is never set. Did you mean `state.speed`",
    "state.v = g + state.V": "Did you mean `state.v`",
    "g = np.zeros(x.shape[0])": "write `x.size`",
    "g = np.zeros_like(x, dtype=float)": "Leave it out",
    "g = float('inf')": "Write `np.inf`",
    "g = norm(g)": "Write `np.linalg.norm`",
    "g = np.norm(g)": "Write `np.linalg.norm`",
    "f = 1; g = f(x)": "name a parameter `loss`",
    "lambda = 0.1": "such as `lam`",
    "g = np.array([3, 0.5])": "a list",
    "g = 0,5": "decimals with a point",
    "g = 'a' * 9": "a string",
    "g = f'{x}'": "a string",
    "g = 1j": "imaginary",
    "g = sum(k for k in x)": "a comprehension",
    "g = lambda: 0": "`lambda`",
    "def h(): pass": "a second function",
    "class A: pass": "a class",
    "global v": "a global variable",
    "assert step": "`assert`",
    "raise x": "`raise`",
    "yield x": "`yield`",
    "del g": "`del`",
    "g = g^2": "write `**`",
    "g = 1 << 9": "`<<`",
    "g: open('f') = g": "A type must be a plain one",
    "g = 2g": "write `2 * x`",
    "g = lr(g)": "`lr` is no function",
    "g = 1 − g": "invalid character '−'",
    "g = (g": "never closed",
    "if step > 0": "colon",
    "  g = g": "indented further",
    "g * 2": "no effect",
    "break": "inside a loop",
    "for k in x: pass": "goes over `range(n)`",
    "g = momentum * g": "Add `momentum` to the function's parameters",
    "g = gradeint(x)": "Did you mean 'gradient'",
    "g = mine(x)": "cannot call itself",
    "g = gradient()": "Say where",
    "g = 10000000000000000000000": "past the limit of 2**63",
    "g = " + "-" * 60 + "g": "nests more than 50",
}
REFUSED_WHEN_RUN = {
    "g = g * 9**9**9": "past the limit of 2**63",
    "g = g * pow(step + 2, 10**18)": "past the limit of 2**63",
    "g = np.power(int(1e300), 9)": "past the limit of 2**63",
    "g = np.where(g > 0, None, 9) ** 9**9": "calculates with `None`",
    "g = np.zeros(10**12)": "as long as x",
    "while True: pass": "does not end within the limit",
    "for k in range(10**18): g = g + 0": "does not end within the limit",
    "v = 0.9 * v + g": "write `state.v`",
    "if state.v is None: pass": 'write `hasattr(state, "v")`',
    "if g > 0: pass": "one for each coordinate",
    "g = math.sqrt(g)": "as in `np.sqrt`",
    "for k in range(state.count): pass": "needs a whole number",
    "g = gradient(lr)": "is given one number",
    "return lr": "returns one number",
    "if step == 20: return (-1.0) ** 0.5 * x": "complex numbers",
}


@pytest.mark.parametrize(("body", "words"), REFUSED.items(), ids=[body[:40] for body in REFUSED])
def test_the_rest_of_python_is_refused_by_name_with_its_line(body, words):
    with pytest.raises(RuleTextError, match=f"^Line 3: .*{re.escape(words)}") as caught:
        ravine.rule(with_body(body))
    assert caught.value.line == 3


@pytest.mark.parametrize(("body", "words"), REFUSED_WHEN_RUN.items(), ids=REFUSED_WHEN_RUN)
def test_a_mistake_in_a_run_has_its_line(body, words):
    with pytest.raises(RuleTextError, match=f"^Line 3 of mine: .*{re.escape(words)}"):
        path_of(ravine.rule(with_body(body)))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "begins like this"),
        ("import os" + HEAVY_BALL, 1, "cannot import `os`"),
        ("from numpy import load" + HEAVY_BALL, 1, "cannot import `numpy.load`"),
        ("@exec" + HEAVY_BALL, 1, "The only decorator"),
        ("x = x - 1" + HEAVY_BALL, 1, "does not know `x`"),
        ("C = np.array(1.0)" + HEAVY_BALL, 1, "one plain number"),
        ("C = 1 / 0" + HEAVY_BALL, 1, "Division by zero"),
        (HEAVY_BALL + "print(mine)", 5, "after the function"),
        (HEAVY_BALL * 2, 6, "a second function"),
        (HEAVY_BALL.replace("0.9", "9**9**9"), 2, "past the limit"),
        (HEAVY_BALL.replace("lr,", "rate,").replace("lr *", "rate *"), 2, "step size `lr`"),
        (HEAVY_BALL.replace(" state,", ""), 2, "`state` is missing"),
        (HEAVY_BALL.replace("x, gradient,", "x,"), 2, "`gradient` is missing"),
        (HEAVY_BALL.replace("state, lr", "lr, state"), 2, "`state` is in the wrong place"),
        (HEAVY_BALL.replace("(x,", "(self, x,"), 2, "`x` is in the wrong place"),
        (HEAVY_BALL.replace("0.9", "(0.9, 0.999)"), 2, "Give each its own name"),
        (f"```python{HEAVY_BALL}```", 1, "backticks"),
        (HEAVY_BALL.replace("momentum", "noise"), 2, "Rename it"),
        (HEAVY_BALL.replace("lr,", "lr, x,"), 2, "Two parameters"),
        (HEAVY_BALL.replace("0.9", "0.9, **more"), 2, "Name each parameter"),
        (HEAVY_BALL + "#" * 5000, None, "at most 5,000 characters"),
    ],
)
def test_what_stands_around_the_body(text, line, words):
    with pytest.raises(RuleTextError, match=re.escape(words)) as caught:
        ravine.rule(text)
    assert caught.value.line == line


@pytest.mark.parametrize(
    "deep", ["-" * 4800, "x+" * 2400, "(" * 4800, "not " * 1200, "\0", "\ud800"]
)
def test_what_pythons_parser_chokes_on(deep):
    with pytest.raises(RuleTextError):
        ravine.rule(with_body(f"g = {deep}x"))


def test_a_missing_return_is_marked_on_the_last_line():
    with pytest.raises(RuleTextError, match="Line 3 of mine: The rule ends without `return`"):
        path_of(ravine.rule(HEAVY_BALL.replace("    return x + state.v\n", "")))


def test_a_run_has_a_limit_on_its_work(monkeypatch):
    monkeypatch.setattr("ravine.rules.text.function.MAX_FURTHER_WORK_IN_RUN", 20_000)
    busy = ravine.rule(with_body("for k in range(1500): g = g + 0"))
    assert len(path_of(busy, steps=3)) == 4
    with pytest.raises(RuleTextError, match="limit on the work of one run"):
        path_of(busy, steps=5)
    assert len(path_of(ravine.rule(with_body("while g @ g > 1: g = g / 2")), steps=3000)) == 3001


def test_a_division_by_zero_ends_the_run_as_in_a_python_function():
    text = with_body("while step > 99: pass\ng = g * (1 / (3 - step))")
    assert ravine.run(BOWL, method=ravine.rule(text), lr=0.01).outcome == "undefined"


def test_the_losss_own_error_is_not_blamed_on_the_rule():
    def gradient(x):
        if x[0] < 0.9:
            raise TypeError("in the loss")
        return bowl_gradient(x)

    loss = ravine.Objective(FUNCTIONS.value, gradient)
    with pytest.raises(TypeError, match="in the loss"):
        path_of(ravine.rule(with_body("while g @ g > 4: g = g / 2")), loss)


def test_a_text_whose_trace_would_be_slow_to_compile_is_called_instead():
    long = ravine.rule(with_body("for k in range(300): g = np.tanh(g)"))
    assert long.trace is None
    assert long.why_untraced() == "it has too many operations"
    assert ravine.rule(with_body("for k in range(5): g = np.tanh(g)")).trace
