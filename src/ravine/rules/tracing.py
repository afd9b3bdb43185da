"""Record a rule as a program, by running it on symbols: once for each way through its `if`s."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property

from ravine.program import symbols
from ravine.program.code import Program
from ravine.program.expression import Node, call, variable
from ravine.program.symbols import REDUCTIONS, Symbol, Value, nodes_of
from ravine.rules import calling
from ravine.rules.calling import State, Step, Update

_MOST_DECISIONS = 6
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
