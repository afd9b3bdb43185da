"""A rule: a function for one update, and what can be learnt by tracing it."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from ravine import checks
from ravine.program.symbols import Symbol, Value
from ravine.rules import tracing
from ravine.rules.calling import RuleError, Step, Update, call_on_arrays
from ravine.rules.outside import Surroundings
from ravine.rules.stand_ins import for_symbols
from ravine.rules.tracing import Trace

RULES: dict[str, "Rule"] = {}
"""The built-in rules, by name."""
CLASSICAL = ("gd", "heavy-ball", "nesterov")
TAKEN_NAMES = frozenset(
    """objective method methods label start steps parameters target noise seed exact convention
    progress size source columns exclude batch_size epochs standardize decimal sheet missing quick
    """.split()  # noqa: SIM905
)
"""The keywords of `run`, `compare`, `sweep` and `fit`, which a setting cannot share."""
_ARITHMETIC = {"variable", "constant", "add", "subtract", "multiply", "divide", "negate"}
_STARTS = np.array([[0.7, 0.2], [-1.3, 31], [2.1, -0.004]])


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """An update rule with its settings. Make one with `ravine.rule`."""

    function: Callable[..., Any]
    name: str
    label: str
    settings: Mapping[str, Any]
    """`lr`, and whatever else the rule takes. None is left for the loss or the caller to choose."""
    fixed: frozenset[str] = frozenset()
    """The settings that are not numbers, and are part of the trace."""
    built_in: bool = False
    like: "Rule | None" = None
    """A rule whose theory holds for this one too, where the trace cannot show it."""
    velocity: str | None = None
    """The state that runs report as the velocity. Otherwise they report the move."""

    def __repr__(self) -> str:
        return f"<Rule {self.name}({', '.join(self.settings)})>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        """The settings that `advance` takes, in its order."""
        return tuple(name for name in self.settings if name not in self.fixed)

    @property
    def own_settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.settings.items() if k not in ("lr", "momentum")}

    @property
    def uses_momentum(self) -> bool:
        return "momentum" in self.numeric

    def with_settings(self, **given: Any) -> "Rule":
        """None changes nothing. Nor does a momentum, for a built-in rule that has none."""
        given = {name: value for name, value in given.items() if value is not None}
        if self.built_in and not self.uses_momentum:
            given.pop("momentum", None)
        if unknown := next((name for name in given if name not in self.settings), None):
            hint = checks.suggestion(unknown, [*self.settings, *TAKEN_NAMES - {unknown}])
            known = ", ".join(self.settings)
            raise ValueError(f"{self.label} has no setting {unknown!r:.40}, only {known}.{hint}")
        changed = replace(self, settings={**self.settings, **given})
        if self.fixed.isdisjoint(given):
            traits = ("trace", "_gains", "linear", "family")
            vars(changed).update({trait: getattr(self, trait) for trait in traits})
        return changed

    def values(self, **given: Value) -> list[Value]:
        """The numeric settings in order, with these in place of the rule's."""
        return [given.get(name, self.settings[name]) for name in self.numeric]

    def _bind(self, step: Value, values: Iterable[Value]) -> Step:
        given = {**self.settings, **dict(zip(self.numeric, values, strict=True))}
        if self.takes_step:
            given["step"] = step
        if isinstance(step, Symbol):
            return partial(for_symbols(self.function), **given)
        return partial(self.function, **given | self._whole_settings)

    @cached_property
    def _whole_settings(self) -> dict[str, int]:
        """Whole numbers stay whole, for the likes of `range`."""
        return {k: v for k, v in self.own_settings.items() if isinstance(v, int)}

    @cached_property
    def takes_step(self) -> bool:
        return "step" in inspect.signature(self.function).parameters

    @cached_property
    def trace(self) -> Trace | None:
        """None for a rule that only runs on real arrays."""
        if self.built_in:
            with suppress(Exception):
                return self._record()
            return None
        before = Surroundings(self.function)
        expected = self._trial_paths(before)
        with suppress(Exception):
            # A trace would freeze random numbers, and may misread what NumPy does with types.
            found = self._traced_as(trace := self._record())._sample_paths(_STARTS)
            alike = np.isclose(found, expected, 1e-9, 0) | np.isnan(expected)
            if alike.all() and not before.has_drawn():
                return trace
        return None

    def _record(self) -> Trace:
        return tracing.trace(self.name, self._bind, len(self.numeric), self.velocity)

    def obstacle(self) -> str | None:
        """The line of the function at which a trace stops, if it stops at one."""
        try:
            self._record()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            return next((f.line for f in frames if f.name == self.name), None)
        return None

    def _traced_as(self, trace: Trace | None) -> "Rule":
        vars(twin := replace(self))["trace"] = trace
        return twin

    def _sample_paths(self, starts: Value) -> Value:
        return np.array([self.sample_path(starts, slope) for slope in (np.sin, np.positive)])

    def _trial_paths(self, before: Surroundings) -> Value:
        """The function's own paths, or None. Refuses it if one run would leak into another."""
        direct = self._traced_as(None)
        for starts in (_STARTS, _STARTS[:2], _STARTS[:1]):
            try:
                alone, together = (direct._sample_paths(x) for x in (starts[:, :1], starts))
            except Exception:  # It may be written for one size. If not, the run shows its error.
                continue
            leaks = not np.array_equal(alone, together[..., :1], equal_nan=True)
            if leaks and not before.has_drawn() and (names := before.changed()):
                raise RuleError(
                    f"{self.name} keeps something in {names[0]}, which every run would share. "
                    "Keep it in state, as in state.v."
                )
            return together if starts is _STARTS else None
        return None

    @np.errstate(all="ignore")
    def sample_path(
        self,
        x: Value = 1.0,
        gradient: Callable[[Value], Value] = np.sin,
        steps: int = 5,
        /,
        **given: float,
    ) -> Value:
        """The lookaheads and positions of a few updates, at settings of no significance."""
        x, values = np.array(x, ndmin=2), self._plain_values(**given)
        state, path = self.at_rest(x), []
        for step in range(steps):
            probe, _, x, state = self.advance(x, state, step, values, gradient)
            path += [probe, x]
        return np.array(np.broadcast_arrays(*path))

    def _plain_values(self, **given: float) -> list[Value]:
        plain = self.values(**{"lr": 0.37, "momentum": 0.61} | given)
        return [np.float64(value if isinstance(value, Real) else 0.5) for value in plain]

    def at_rest(self, x: Value) -> list[Value]:
        """The state before the first update, for positions of shape (d, n). Velocity is first."""
        if self.trace:
            return [np.zeros(x.shape) for _ in self.trace.state]
        return [np.zeros(x.shape), np.full(x.shape[1], {})]

    def advance(
        self,
        x: Value,
        state: Sequence[Value],
        step: Value,
        values: Iterable[Value],
        gradient: Callable[[Value], Value],
    ) -> Update:
        """One update of each column of x, which may be a symbol if the rule has a trace."""
        if trace := self.trace:
            step = step if isinstance(step, Symbol) else np.float64(step)
            (probe,) = trace.probe(x, x, step, *state, *values)
            g = gradient(probe)
            x, *state = trace.update(x, g, step, *state, *values)
            return Update(probe, g, x, state)

        def of_one(probe: Value) -> Value:
            return gradient(probe[:, None])[:, 0]

        probes, gradients, moved, kept = *np.full((3, *x.shape), np.nan), state[1].copy()
        counts, *settings = (np.broadcast_to(value, len(kept)) for value in (step, *values))
        # The other runs are over, and math.sin(inf) would raise.
        for k in np.flatnonzero(np.isfinite(x).all(axis=0)).tolist():
            function = self._bind(int(counts[k]), [values[k] for values in settings])
            update = call_on_arrays(self.name, function, x[:, k], of_one, kept[k])
            probes[:, k], gradients[:, k], moved[:, k], kept[k] = update
        return Update(probes, gradients, moved, [moved - x, kept])

    def lookahead(
        self, x: Value, state: Sequence[Value], step: Value, values: Iterable[Value]
    ) -> Value:
        """Where the next gradient would be taken."""
        if self.trace:
            return self.trace.probe(x, x, step, *state, *values)[0]
        return self.advance(x, state, step, values, np.ones_like).probe

    @property
    def looks_ahead(self) -> bool:
        return bool(self.trace and self.trace.program.outputs[0] != tracing.X)

    @property
    def counts_steps(self) -> bool:
        return not self.trace or tracing.STEP in self.trace.slots

    @cached_property
    def _gains(self) -> Value:
        """The first move ÷ the gradient: for a small one, one twice that, and a huge one."""

        def gain(slope: float) -> Value:
            path = self.sample_path(np.zeros((2, 1)), lambda x: 0 * x + slope, 3)[1::2, 0, 0]
            return path[np.argmax(path != 0)] / slope  # A warm-up may begin with no move.

        with suppress(Exception):
            *gains, again = map(gain, (1e-3, 2e-3, 1e9, 1e-3))
            if again == gains[0]:  # Otherwise it is random.
                return np.array(gains)
        return np.full(3, np.nan)

    @property
    def adaptive(self) -> bool:
        """Whether it rescales the gradient, so that its step size is a distance."""
        return bool(abs(self._gains[1]) < 0.75 * abs(self._gains[0]))

    @property
    def bounded(self) -> bool:
        """Whether even a huge gradient moves it only so far."""
        return bool(abs(self._gains[2]) < 1e-3 * abs(self._gains[0]))

    @cached_property
    def linear(self) -> bool:
        """Whether, on a quadratic, every update multiplies x and the state by one matrix."""
        if not self.trace or self.counts_steps:
            return False
        if any(self.trace.program.instructions[s].op not in _ARITHMETIC for s in self.trace.slots):
            return False
        # Thrice the input gives thrice the output, unless the state counts or multiplies itself.
        x, *state = np.outer(np.linspace(0.3, 0.8, 1 + len(self.trace.state)), [1, 3])[:, None]
        with np.errstate(all="ignore"):
            _, _, x, state = self.advance(x, state, 0, self._plain_values(), np.positive)
        after = np.array(np.broadcast_arrays(x, *state))
        return np.allclose(3 * after[..., 0], after[..., 1], 1e-12, 1e-14)

    @cached_property
    def family(self) -> str | None:
        """The classical rule whose closed forms hold for this one, whoever wrote it."""
        if self.like or (self.built_in and self.name in CLASSICAL):
            return (self.like or self).name
        if not self.linear or self.own_settings:
            return None
        ours, *theirs = (r.sample_path() for r in (self, *map(RULES.get, CLASSICAL)) if r)
        same = (np.allclose(ours, path, 1e-12) for path in theirs)
        return next((name for name, holds in zip(CLASSICAL, same, strict=True) if holds), None)


def rule(function: Callable[..., Any]) -> Rule:
    """Make a method of a function `(x, gradient, state, lr, ...)` that returns the next x.

    It calls `gradient` once, at any point. Attributes of `state` last from one update to the next,
    and start as zeros. Its other parameters are its settings, with their defaults; one named `step`
    gets the count of updates so far.

    >>> import ravine
    >>> @ravine.rule
    ... def halves(x, gradient, state, lr=0.5):
    ...     return x - lr * gradient(x)
    >>> ravine.run("x^2/2", method=halves, steps=3).positions[:, 0].tolist()
    [1.0, 0.5, 0.25, 0.125]
    """
    name = getattr(function, "__name__", "rule")
    given = list(inspect.signature(function).parameters.values())[3:] if callable(function) else []
    named = [p for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    defaults = {p.name: p.default for p in named if p.name != "step"}
    if "lr" not in defaults:
        raise RuleError(f"{name} must take (x, gradient, state, lr), and then any settings.")
    if taken := sorted(TAKEN_NAMES & defaults.keys()):
        raise RuleError(
            f"{name} has a setting named {taken[0]!r}, which run, compare, sweep or fit already "
            "has. Rename it."
        )
    settings = {k: None if v is inspect.Parameter.empty else v for k, v in defaults.items()}
    fixed = frozenset(
        key
        for key, value in defaults.items()
        if key not in ("lr", "momentum") and value is not inspect.Parameter.empty
        if isinstance(value, bool) or not isinstance(value, Real)
    )
    return Rule(function, name, name, settings, fixed)


def built_in(label: str, **traits: Any) -> Callable[[Callable[..., Any]], Rule]:
    def register(function: Callable[..., Any]) -> Rule:
        name = function.__name__.replace("_", "-")
        function.__qualname__ += ".function"  # Where pickle will find it.
        RULES[name] = replace(rule(function), name=name, label=label, built_in=True, **traits)
        return RULES[name]

    return register
