"""Record a rule as a program, by running it on symbols: once for each way through its `if`s."""

import builtins
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ravine.program import symbols
from ravine.program.code import Program
from ravine.program.expression import Node, call, variable
from ravine.program.symbols import REDUCTIONS, Symbol, Value, nodes_of
from ravine.rules import calling
from ravine.rules.calling import State, Step, Update

_MOST_DECISIONS = 6
_IN_MATH = ("sqrt", "exp", "log2", "log10", "log1p", "sin", "cos", "tanh", "fabs", "floor")
_TRUTHS = ("greater", "greater_equal", "equal", "logical_and")
X, GRADIENT, STEP, STATE = range(4)
"""The slots of a trace's inputs. The state is followed by the settings."""


@dataclass(frozen=True)
class Trace:
    """A slot stands for a whole vector, so one trace serves any number of coordinates."""

    program: Program
    """Returns where the gradient is taken, the next x, and the next state."""
    state: tuple[str, ...]
    """The state's names. The first is the velocity, which is "" if the rule does not keep it."""

    @cached_property
    def probe(self) -> Program:
        return self.program.rewritten(self.program.outputs[:1])

    @cached_property
    def update(self) -> Program:
        return self.program.rewritten(self.program.outputs[1:])

    @cached_property
    def slots(self) -> list[int]:
        """Those that matter to the outputs."""
        return self.program.needed(self.program.outputs)


def _or_symbolic(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **keywords: Any) -> Any:
        return (symbolic if any(isinstance(a, Symbol) for a in args) else plain)(*args, **keywords)

    return either


def _of_one(of_many: Callable[..., Any], of_vector: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (of_vector if len(args) == 1 else of_many)(*args)


_STAND_INS: dict[Any, Any] = {
    plain: _or_symbolic(plain, symbolic)
    for plain, symbolic in {
        **{getattr(math, name): getattr(np, name) for name in _IN_MATH},
        math.log: lambda a, base=None: np.log(a) if base is None else np.log(a) / np.log(base),
        **{math.pow: np.power, float: np.positive, len: np.size, sum: np.sum},
        **{any: np.any, all: np.all, max: _of_one(max, np.max), min: _of_one(min, np.min)},
    }.items()
}
_STAND_INS[math] = SimpleNamespace(
    **vars(math) | {f.__name__: _STAND_INS[f] for f in _STAND_INS if f.__module__ == "math"}
)


def for_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy in which `math` and the likes of `len` take symbols too. No method of a symbol's
    could make them return another."""
    if not isinstance(function, FunctionType):
        return function
    scope = vars(builtins) | function.__globals__
    scope |= {
        name: stand_in
        for name in scope.keys() & function.__code__.co_names
        for plain, stand_in in _STAND_INS.items()
        if scope[name] is plain
    }
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def trace(
    name: str, bind: Callable[[Value, Sequence[Value]], Step], settings: int, velocity: str | None
) -> Trace:
    """Raises if the rule does anything that symbols cannot record."""
    x, g, step, *given = (variable() for _ in range(3 + settings))
    before: dict[str, Node] = defaultdict(variable)
    conditions: list[Node] = []

    def follow(decisions: list[bool]) -> Update:
        """Takes these decisions, and both ways at the next."""
        met: list[tuple[Node, bool]] = []
        asked: list[Value] = []

        def decide(condition: Node) -> bool:
            met.append((condition, bool(asked)))
            if len(met) > _MOST_DECISIONS:
                raise ValueError("The rule has too many branches to record.")
            return len(met) > len(decisions) or decisions[len(met) - 1]

        def gradient(at: Value) -> Symbol:
            asked.append(at)
            return Symbol(g)

        symbols.decide.set(decide)
        function = bind(Symbol(step), [*map(Symbol, given)])
        state = State(lambda key: Symbol(before[key]))
        probe, _, moved, kept = calling.call(name, function, Symbol(x), gradient, state)
        if len(met) == len(decisions):
            return Update(
                nodes_of(probe), g, nodes_of(moved), {k: nodes_of(v) for k, v in kept.items()}
            )
        condition, probed = met[len(decisions)]
        conditions.append(condition)
        yes, no = (follow([*decisions, decision]) for decision in (True, False))
        return Update(
            yes.probe if probed else call("where", condition, yes.probe, no.probe),
            g,
            call("where", condition, yes.x, no.x),
            {
                key: call(
                    "where", condition, *(way.state.get(key, before[key]) for way in (yes, no))
                )
                for key in yes.state | no.state
            },
        )

    context = copy_context()
    context.run(symbols.position.set, x)
    probe, _, moved, after = context.run(follow, [])
    move = after[velocity] if velocity else _move(x, moved)
    first = next((key for key, node in after.items() if node is move), "")
    after = {first: move} | after
    inputs = [x, g, step, *(before[key] for key in after), *given]
    _check_conditions(Program(inputs, [*after.values(), *conditions]), len(after))
    program = Program(inputs, [probe, moved, *after.values()])
    truths = {slot for slot, step in enumerate(program.instructions) if step.op in _TRUTHS}
    if any(op == "add" and truths.issuperset(args) for op, args, _ in program.instructions):
        raise ValueError("True + True is 2 for Python, but True for NumPy.")
    return Trace(program, tuple(after))


def _move(x: Node, moved: Node) -> Node:
    """What is added to x, where that shows: x + v − x would lose the last digits of v."""
    if moved.op in ("add", "subtract") and moved.args[0] is x:
        return moved.args[1] if moved.op == "add" else -moved.args[1]
    return moved - x


def _check_conditions(program: Program, state: int) -> None:
    """An `if` decides for the whole position, so it must not differ by coordinate."""
    differing = {X, GRADIENT}
    for _ in range(state + 1):
        for slot, (op, args, _value) in enumerate(program.instructions):
            if op not in REDUCTIONS and differing.intersection(args):
                differing.add(slot)
        differing |= {STATE + k for k in range(state) if program.outputs[k] in differing}
    if differing.intersection(program.outputs[state:]):
        raise ValueError("The rule branches on single coordinates.")
