"""SymPy is the independent answer for values and gradients."""

import math

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from ravine.objectives.formula import Formula
from ravine.objectives.formula.vocabulary import FUNCTIONS

x, y = sympy.symbols("x y", real=True)
NAMES = {
    "x": x,
    "y": y,
    "log2": lambda a: sympy.log(a, 2),
    "log10": lambda a: sympy.log(a, 10),
    "log1p": lambda a: sympy.log(1 + a),
    "sigmoid": lambda a: 1 / (1 + sympy.exp(-a)),
    "softplus": lambda a: sympy.log(1 + sympy.exp(a)),
    "relu": lambda a: sympy.Max(a, 0),
}


def assert_matches_sympy(text, point):
    formula, oracle = Formula(f"f(x, y) = {text}"), sympy.sympify(text, NAMES)
    at = dict(zip((x, y), point, strict=True))
    expected = [float(e.subs(at)) for e in (oracle, oracle.diff(x), oracle.diff(y))]
    symbolic = formula.symbolic
    on_floats = [
        *symbolic.value_program.on_floats(*point),
        *symbolic.gradient_program.on_floats(*point),
    ]
    assert on_floats == pytest.approx(expected, rel=1e-8, abs=1e-10)
    assert [formula.value(point), *formula.gradient(point)] == pytest.approx(on_floats, abs=1e-10)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function(name):
    arguments = "x*y, x - y, 1/10" if FUNCTIONS[name].takes_many else "x*y"
    assert_matches_sympy(f"x*{name}({arguments})", (0.7, 0.4))


@pytest.mark.parametrize("text", ["x^y", "2^x", "x^-3", "x^1.5", "x^40", "y*x^0", "(x - 1)^33"])
def test_powers(text):
    assert_matches_sympy(text, (0.7, 0.4))


def grow(inner):
    unary = st.sampled_from(["sin({})", "cos({})", "atan({})", "tanh({})", "({})^2", "(-{})"])
    binary = st.sampled_from(["({} + {})", "({} - {})", "{}*{}", "({})/(2 + ({})^2)"])
    return st.builds(str.format, unary, inner) | st.builds(str.format, binary, inner, inner)


@given(st.recursive(st.sampled_from(["x", "y", "2", "0.5"]), grow, max_leaves=8))
def test_random_formulas(text):
    assert_matches_sympy(text, (0.7, -0.4))


def test_kinks_and_plateaus():
    assert Formula("|x|").gradient(0) == 0
    assert Formula("max(x, y)").gradient([1, 1]).tolist() == [0.5, 0.5]
    assert Formula("sqrt(max(x, 0))").gradient(-1) == 0
    assert Formula("tanh x").gradient(30)[0] == pytest.approx(4 * math.exp(-60), abs=0)
    assert Formula("softplus(x)").value(1000) == 1000


@pytest.mark.parametrize(
    "text", ["max(ln x, 0)", "max(0, ln x)", "sqrt(x)^2", "e^(ln x)", "0*ln x"]
)
def test_nothing_is_simplified_out_of_its_domain(text):
    assert math.isnan(Formula(text).value(-1))
