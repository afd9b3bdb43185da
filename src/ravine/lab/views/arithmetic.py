"""Every update worked out from its rule's trace. The page only puts the numbers in their places."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np

from ravine.engine.run import Run
from ravine.engine.work import Work
from ravine.lab.model.methods import SYMBOLS
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Columns
from ravine.lab.views import notation, stepping
from ravine.lab.views.equations import Equation, equations
from ravine.lab.views.notation import Writer
from ravine.objectives.objective import Floats
from ravine.precedence import PRODUCT, SUM
from ravine.program.code import Program
from ravine.program.expression import Node
from ravine.program.symbols import REDUCTIONS
from ravine.rules import Rule
from ravine.rules.tracing import GRADIENT

Terms = list[tuple[str, str]]
"""Pieces of text, each with the part of a step that it is, if any."""


class Line(TypedDict):
    symbol: str
    formula: Terms
    filled: Terms
    """In these, {3} stands for `numbers[3]`, and {3!} for that in brackets if it is negative."""
    result: int
    meaning: str


class Working(TypedDict):
    lines: list[Line]
    numbers: NotRequired[list[Columns]]
    """For each coordinate on screen: a value for each update, or one for all. If they are left
    out, they are those of `paper`."""


class Arithmetic(TypedDict):
    method: str
    paper: Working
    gamma: Working
    torch: NotRequired[Working]
    note: NotRequired[str]


def arithmetic(scene: Scene) -> Work[list[Arithmetic] | None]:
    worked = []
    for run in scene.full_runs:
        worked.append(_of_run(run, scene.axes))
        yield None
    yield worked


def _of_run(run: Run, axes: list[int]) -> Arithmetic:
    if not run.rule.trace:
        paper, gamma = (_in_and_out(run, axes, position) for position in "xw")
        note = (
            "Only what goes in and comes out is shown, because this rule's arithmetic cannot be "
            f"recorded: {run.rule.why_untraced()}."
        )
        if not run.takes_one_gradient_a_step:
            note += (
                " Here g is the last gradient that it took in the update, or NaN if it took none."
            )
        return {"method": run.key, "paper": paper, "gamma": gamma, "note": note}
    given = stepping.inputs(run)
    paper = _worked(run, run.rule, given, SYMBOLS, axes)
    gamma = _in_gamma(run, given, axes)
    forms: Arithmetic = {"method": run.key, "paper": paper, "gamma": gamma}
    if (buffers := stepping.buffers(run)) is None:
        return forms
    _, g, steps, *_ = given
    unread_move = g  # The state begins with the last move. These forms never read it.
    stored = [run.lookaheads[:-1].T, g, steps, unread_move, buffers[:, :-1]]
    stored += [np.full(run.steps, float(setting)) for setting in (run.lr, run.momentum)]
    sgd = notation.torch_sgd.with_settings(nesterov=run.rule.looks_ahead)
    forms["torch"] = _worked(run, sgd, stored, notation.TORCH_SYMBOLS, axes)
    return forms


def _in_gamma(run: Run, given: list[Floats], axes: list[int]) -> Working:
    """As v ← γv + ηg, w ← w − v. Any other rule only changes its letters, and keeps its numbers."""
    if not (run.rule.built_in and run.method in notation.SUBTRACTING):
        return _worked(run, run.rule, None, notation.GAMMA_SYMBOLS, axes)
    x, g, steps, move, *_, lr, momentum = given
    state = [move, 0 - move]  # The last move comes first, and this form's v is its opposite.
    opposite = [x, g, steps, *state, lr, momentum]
    return _worked(run, notation.SUBTRACTING[run.method], opposite, notation.GAMMA_SYMBOLS, axes)


def _worked(
    run: Run, rule: Rule, given: list[Floats] | None, symbols: Mapping[str, str], axes: list[int]
) -> Working:
    """The rule's lines, and if it is `given` its inputs, their numbers."""
    inputs, assignments = equations(rule)
    plain = {name for one in assignments for name in (one.name, *one.reads.values())}
    places: dict[Node, int] = {}

    def place(node: Node) -> int:
        return places.setdefault(node, len(places))

    def symbol(name: str) -> str:
        short = name.removeprefix("state.")
        short = name if short in plain and short != name else short
        # A rule that has a w of its own keeps its x.
        if name == "x" and plain & {symbols.get(name), f"state.{symbols.get(name)}"}:
            return name
        return symbols.get(name, short.replace("old_", "old "))

    def line(equation: Equation) -> Line:
        name, node, reads, probe = equation

        def letter(part: Node, _: int) -> str | None:
            return symbol(reads[part]) if part in reads else None

        def blank(part: Node, need: int) -> str | None:
            if part not in reads:
                return None
            return f"{{{place(part)}!}}" if need > SUM else f"{{{place(part)}}}"

        letters, numbers = Writer(letter, numeric=False), Writer(blank, numeric=True)
        if probe:
            formula, filled = _slope(run, letters(probe), numbers(probe))
        else:
            formula, filled = (
                _terms(equation, one, inputs[GRADIENT]) for one in (letters, numbers)
            )
        # A sum runs over coordinates that are not shown.
        evident = node in reads or node.is_constant or node.op in REDUCTIONS
        return _line(run, name, symbol(name), formula, [] if evident else filled, place(node))

    lines = [*map(line, assignments)]
    if given is None:
        return {"lines": lines}
    values = stepping.evaluated(Program(inputs, [*places]), given, axes)
    constant = (values == values[..., :1]).all(axis=(1, 2))
    return {
        "lines": lines,
        "numbers": [v[:, :1] if same else v for v, same in zip(values, constant, strict=True)],
    }


def _terms(equation: Equation, write: Writer, g: Node) -> Terms:
    """The right side in pieces. A multiple of the state or of g gets its arrow's colour."""
    node, reads = equation.node, equation.reads

    def part(term: Node) -> str:
        factors = () if term in reads or term.op != "multiply" else term.args
        carries = any(reads.get(factor, "").startswith("state.") for factor in factors)
        if g in factors:
            return "gradient"
        return "momentum" if carries else ""

    if node in reads or node.op not in ("add", "subtract"):
        return [("", write(node))]
    (left, right), sign = node.args, "+" if node.op == "add" else "−"
    return [(part(left), write(left, SUM)), (part(right), f" {sign} {write(right, PRODUCT)}")]


def _slope(run: Run, symbol: str, number: str) -> tuple[Terms, Terms]:
    noise = " + noise" if run.problem.noise else ""
    if run.problem.dimension > 1:
        return [("", f"∇f({symbol}){noise}")], []
    return [("", f"f′({symbol}){noise}")], [("", f"f′({number}){noise}")]


def _line(run: Run, name: str, symbol: str, formula: Terms, filled: Terms, result: int) -> Line:
    meanings = notation.CLASSICAL_MEANINGS if run.rule.family else notation.MEANINGS
    return {
        "symbol": symbol,
        "formula": formula,
        "filled": filled,
        "result": result,
        "meaning": meanings.get(name, ""),
    }


def _in_and_out(run: Run, axes: list[int], x: str) -> Working:
    slope = _slope(run, "ahead" if run.looks_ahead else x, "{0}")
    rows = run.lookaheads[:-1], run.gradients, run.positions[:-1], run.positions[1:]
    update = [("", f"{run.method}({x}, g)")], [("", f"{run.method}({{2}}, {{1}})")]
    return {
        "lines": [_line(run, "g", "g", *slope, 1), _line(run, "x", x, *update, 3)],
        "numbers": [part.T[axes] for part in rows],
    }
