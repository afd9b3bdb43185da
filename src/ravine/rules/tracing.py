"""Record a rule as a program, by running it on placeholders.

It is run once for each way through its `if`s, and all that again for each form that its state can
take: empty before the first update, and then with whatever the rule has put there. No trial on
numbers comes into it, so the program holds for every step and setting.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ravine.program.code import Program
from ravine.program.expression import Node, call, lift, variable
from ravine.program.symbols import Symbol, Value
from ravine.rules.calling import Update, UpdateFunction
from ravine.rules.placeholders import (
    COUNTER,
    INT,
    LARGEST_COUNT,
    VECTOR,
    Kind,
    Placeholder,
    UntraceableError,
    example_of,
    largest,
    number_of,
    symbol_of,
)
from ravine.rules.rounding import rounded_as_in_python
from ravine.rules.state import State, call_with

_MOST_DECISIONS = 6
_MOST_LAYOUTS = 16
X, GRADIENT, STEP, STATE = range(4)
"""The slots of a trace's inputs. The state is followed by the settings."""
LOOKAHEAD_OUT, X_OUT, STATE_OUT = range(3)
"""The places of its outputs."""
VELOCITY = 0
"""The place of the velocity within the state."""


@dataclass(frozen=True)
class Trace:
    """A slot stands for a whole vector, so one trace serves any number of coordinates."""

    program: Program
    """Returns where the gradient is taken, the next x, and the next state. The next x is NaN where
    the function would raise, as on dividing by 0."""
    written: Program
    """The same without that precaution, to show and to reason about."""
    state: tuple[str, ...]
    """The state's names. The first is the velocity, which is "" if the rule does not keep it."""

    @cached_property
    def lookahead(self) -> Program:
        return self.program.rewritten(self.program.outputs[:X_OUT])

    @cached_property
    def update(self) -> Program:
        return self.program.rewritten(self.program.outputs[X_OUT:])


def traced_update(
    rule: Program,
    x: Symbol,
    state: Sequence[Symbol],
    step: Symbol,
    settings: Sequence[Symbol],
    gradient: Callable[[Symbol], Symbol],
) -> Update:
    """One update by a trace's program, on symbols that have a node for each coordinate."""
    d = len(x)
    lookahead = rule(x, x, step, *state, *settings)[LOOKAHEAD_OUT].for_each(d)
    g = gradient(lookahead)
    _, moved, *after = rule(x, g, step, *state, *settings)
    return Update(lookahead, g, moved.for_each(d), [part.for_each(d) for part in after])


class _Attribute(NamedTuple):
    name: str
    kind: Kind
    is_shared: bool


_Layout = frozenset[_Attribute]
"""Which attributes a state has, and what kind of value is in each."""
_Bind = Callable[[Placeholder | int, Sequence[Placeholder]], UpdateFunction]


class _Result(NamedTuple):
    """What one update makes of the inputs."""

    lookahead: Node
    x: Node
    state: dict[str, Node]
    fails: Node


class _Way:
    """One way through the rule's `if`s. It takes the given decisions, and True from there on."""

    def __init__(self, position: Node, decisions: list[bool]) -> None:
        self.position = Symbol(position)
        self.decisions = decisions
        self.conditions: list[Node] = []
        self.conditions_before_gradient = 0
        self.fails = lift(0)

    def decide(self, condition: Node) -> bool:
        if condition.is_constant:
            return bool(condition.value)
        self.conditions.append(condition)
        if len(self.conditions) > _MOST_DECISIONS:
            raise UntraceableError(f"it takes more than {_MOST_DECISIONS} decisions in a row")
        is_new = len(self.conditions) > len(self.decisions)
        return is_new or self.decisions[len(self.conditions) - 1]

    def fails_if(self, condition: Symbol) -> None:
        self.fails = _either(self.fails, condition.nodes)


class _Tracer:
    def __init__(self, bind: _Bind, settings: Sequence[Kind]) -> None:
        self.bind = bind
        self.x, self.g, self.step = variable(), variable(), variable()
        self.settings = {variable(): kind for kind in settings}
        self.state_before: dict[str, Node] = defaultdict(variable)
        self.later_layouts: list[_Layout] = []
        """Those that some update has been seen to leave behind."""
        self._is_step_zero = False

    def every_update(self) -> _Result:
        """The first update may differ from the later ones, but those must all be alike."""
        try:
            first = self._follow(frozenset(), [])
        except Exception:  # It may rely on `if step == 0` to set its state up.
            self.later_layouts, self._is_step_zero = [], True
            first = self._follow(frozenset(), [])
            self._is_step_zero = False
        later = [self._follow(layout, []) for layout in self.later_layouts]  # It grows meanwhile.
        if not all(self._are_alike(later[0], other) for other in later[1:]):
            raise UntraceableError("what it does depends on the types in its state")
        result = later[0]
        if not self._are_alike(first, result):
            result = self._choice(call("equal", self.step, 0), first, result)
        fails = lift(0)
        for one in (first, *later):
            if not self._are_same([fails], [one.fails]):
                fails = _either(fails, one.fails)
        return result._replace(fails=fails)

    def _follow(self, layout: _Layout, decisions: list[bool]) -> _Result:
        """Takes these decisions, and both ways at the next."""
        way = _Way(self.x, decisions)
        result = self._run(layout, way)
        if len(way.conditions) == len(decisions):
            return result
        yes, no = (self._follow(layout, [*decisions, decision]) for decision in (True, False))
        result = self._choice(way.conditions[len(decisions)], yes, no)
        if len(decisions) >= way.conditions_before_gradient:
            return result._replace(lookahead=yes.lookahead)
        return result

    def _run(self, layout: _Layout, way: _Way) -> _Result:
        asked_at: list[Placeholder] = []

        def gradient(at: Placeholder) -> Placeholder:
            if asked_at:
                raise UntraceableError("it takes more than one gradient in an update")
            asked_at.append(_position(at))
            way.conditions_before_gradient = len(way.conditions)
            return Placeholder(way, Symbol(self.g), VECTOR)

        def zeros(name: str) -> Placeholder:
            return Placeholder(way, Symbol(self.state_before[name]), COUNTER)

        kept: dict[str, Value] = {
            name: Placeholder(way, Symbol(self.state_before[name]), kind, is_shared)
            for name, kind, is_shared in sorted(layout, key=self._place_in_state)
        }
        names_before = set(kept)
        settings = [Placeholder(way, Symbol(node), kind) for node, kind in self.settings.items()]
        step = 0 if self._is_step_zero else Placeholder(way, Symbol(self.step), INT)
        update = self.bind(step, settings)
        x = Placeholder(way, Symbol(self.x), VECTOR)
        moved = _position(call_with(update, x, gradient, State(kept, zeros), {}))
        if not asked_at:
            raise UntraceableError("it may make an update with no gradient")
        if not names_before <= kept.keys():
            raise UntraceableError  # One was deleted, and would have to read as zeros again.
        self._note_layout(kept)
        state = {name: symbol_of(value).nodes for name, value in kept.items()}
        return _Result(asked_at[0].symbol.nodes, moved.symbol.nodes, state, way.fails)

    def _place_in_state(self, attribute: _Attribute) -> int:
        return list(self.state_before).index(attribute.name)

    def _note_layout(self, kept: dict[str, Value]) -> None:
        attributes = []
        for name, value in kept.items():
            self.state_before[name]  # Its input is made when it is first seen.
            kind = Kind.of(example_of(value))
            if kind.type is int and largest(symbol_of(value).nodes) > LARGEST_COUNT + 1000:
                raise UntraceableError(f"state.{name} may outgrow the digits of a float")
            holders = sum(other is value for other in kept.values())
            is_shared = kind.is_array and (holders > 1 or value.is_shared)
            attributes.append(_Attribute(name, kind, is_shared))
        if frozenset(attributes) not in self.later_layouts:
            self.later_layouts.append(frozenset(attributes))
        if len(self.later_layouts) > _MOST_LAYOUTS:
            raise UntraceableError

    def state_after(self, result: _Result) -> dict[str, Node]:
        return {name: result.state.get(name, node) for name, node in self.state_before.items()}

    def _choice(self, condition: Node, yes: _Result, no: _Result) -> _Result:
        def choose(a: Node, b: Node) -> Node:
            return a if self._are_same([a], [b]) else call("where", condition, a, b)

        state_if_not = self.state_after(no)
        state = {k: choose(node, state_if_not[k]) for k, node in self.state_after(yes).items()}
        lookahead, x = choose(yes.lookahead, no.lookahead), choose(yes.x, no.x)
        return _Result(lookahead, x, state, choose(yes.fails, no.fails))

    def _are_alike(self, a: _Result, b: _Result) -> bool:
        return self._are_same(
            [a.lookahead, a.x, *self.state_after(a).values()],
            [b.lookahead, b.x, *self.state_after(b).values()],
        )

    def _are_same(self, a: list[Node], b: list[Node]) -> bool:
        """A program does equal work once, so equal expressions get the same slot."""
        inputs = [self.x, self.g, self.step, *self.state_before.values(), *self.settings]
        slots = Program(inputs, [*a, *b]).outputs
        return slots[: len(a)] == slots[len(a) :]


def _position(value: Value) -> Placeholder:
    """A copy. Anything but a vector is left to the function itself, which names the mistake."""
    if not (isinstance(value, Placeholder) and value.kind.is_vector):
        raise UntraceableError
    return Placeholder(value.recording, number_of(value), VECTOR)


def _either(a: Node, b: Node) -> Node:
    if a.equals(0) or b.equals(0):
        return b if a.equals(0) else a
    return call("where", a, 1, b)


def _move(x: Node, moved: Node) -> Node:
    """What is added to x, where that shows: x + v − x would lose the last digits of v."""
    if moved.op in ("add", "subtract") and moved.args[0] is x:
        return moved.args[1] if moved.op == "add" else -moved.args[1]
    return moved - x


@np.errstate(all="ignore")
def trace(bind: _Bind, settings: Sequence[Kind], velocity: str | None) -> Trace:
    """Raises if the rule does anything that a program cannot hold.

    `bind` gives the rule's function for a step and the numeric settings. `velocity` names the
    attribute of the state that runs report as the velocity, in place of the move.
    """
    tracer = _Tracer(bind, settings)
    result = tracer.every_update()
    state = tracer.state_after(result)
    move = state[velocity] if velocity else _move(tracer.x, result.x)
    velocity = next((name for name, node in state.items() if node is move), "")
    state = {velocity: move} | state
    state_inputs = [tracer.state_before[name] for name in state]
    inputs = [tracer.x, tracer.g, tracer.step, *state_inputs, *tracer.settings]

    written = Program(inputs, [result.lookahead, result.x, *state.values()])
    checked_x = result.x
    if not result.fails.equals(0):
        checked_x = call("where", result.fails, np.nan, result.x)
    program = Program(inputs, [result.lookahead, checked_x, *state.values()])
    state_slots = dict(enumerate(program.outputs[STATE_OUT:], STATE))
    program = rounded_as_in_python(program, {X, GRADIENT}, state_slots)
    return Trace(program, written, tuple(state))
