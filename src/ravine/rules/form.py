"""A rule: a function for one update, its settings, and how it is applied to many runs at once."""

import inspect
import math
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from ravine import checks
from ravine.program.symbols import Value
from ravine.rules import bytecode, tracing, traits
from ravine.rules.calling import Oracle, Update, UpdateFunction, call_on_columns
from ravine.rules.outside import Outside, Watch
from ravine.rules.placeholders import FLOAT, INT, LARGEST_COUNT, UntraceableError
from ravine.rules.stand_ins import is_stand_in, stand_in
from ravine.rules.state import RuleError
from ravine.rules.text.function import TextFunction, check_size_of_trace
from ravine.rules.tracing import Trace

RULES: dict[str, "Rule"] = {}
"""The built-in rules for any loss, by name."""
ALL_RULES: dict[str, "Rule"] = {}
"""With those that only a network takes."""
CLASSICAL = ("gd", "heavy-ball", "nesterov")
TAKEN_NAMES = frozenset(
    """objective method methods label start steps parameters target noise seed exact convention
    progress size source columns exclude batch_size epochs standardize decimal sheet missing quick
    """.split()  # noqa: SIM905
)
"""The keywords of `run`, `compare`, `sweep` and `fit`, which a setting cannot share."""
Keywords = dict[str, Any]
_NUMBER_TYPES = {"lr": float, "momentum": float, "step": int}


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
    restarts: bool = False
    """Whether it drops its velocity now and then, and so begins its momentum's schedule again."""
    original: "Rule | None" = field(default=None, kw_only=True)
    """A rule that differs only in the numbers of its settings, and has the trace for both."""

    def __repr__(self) -> str:
        return f"<Rule {self.name}({', '.join(self.settings)})>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.untraced_copy())  # A trace holds generated code, which pickle refuses.

    def untraced_copy(self, **changes: Any) -> "Rule":
        """A copy that is traced again when it is used."""
        return replace(self, original=None, **changes)

    @property
    def text(self) -> str | None:
        """What it was read from, if it was given as text."""
        return self.function.text if isinstance(self.function, TextFunction) else None

    @property
    def is_self_contained(self) -> bool:
        """Whether it is known to read and change nothing but its arguments."""
        return self.built_in or self.text is not None

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        """The settings that `advance` takes, in its order."""
        return tuple(name for name in self.settings if name not in self.fixed)

    @property
    def extra_settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.settings.items() if k not in ("lr", "momentum")}

    @property
    def uses_momentum(self) -> bool:
        return "momentum" in self.numeric

    @cached_property
    def takes_step(self) -> bool:
        return "step" in inspect.signature(self.function).parameters

    @cached_property
    def takes_loss(self) -> bool:
        """A parameter named `loss` that has a default is a setting like any other."""
        return "loss" in keyword_parameters(self.function) and "loss" not in self.settings

    def with_settings(self, **given: Any) -> "Rule":
        """A copy with these settings.

        None keeps the present value, except for an extra setting of a user's rule, where it is a
        value. A built-in rule without momentum ignores `momentum`.
        """
        own = {} if self.built_in else self.extra_settings
        given = {k: v for k, v in given.items() if v is not None or own.get(k) is not None}
        if self.built_in and not self.uses_momentum:
            given.pop("momentum", None)
        if unknown := next((name for name in given if name not in self.settings), None):
            hint = checks.suggestion(unknown, [*self.settings, *TAKEN_NAMES - {unknown}])
            known = ", ".join(self.settings)
            raise ValueError(f"{self.label} has no setting {unknown!r:.40}, only {known}.{hint}")
        fixed = self.fixed | {k for k, v in given.items() if k in own and must_be_fixed_in_trace(v)}
        changed = self.untraced_copy(settings={**self.settings, **given}, fixed=fixed)
        same_trace = fixed.isdisjoint(given) and changed._whole_settings == self._whole_settings
        if same_trace:
            return replace(changed, original=self.original or self)
        return changed

    def setting_values(self, **given: Value) -> list[Value]:
        """The numeric settings in order, with these in place of the rule's."""
        return [given.get(name, self.settings[name]) for name in self.numeric]

    @cached_property
    def _whole_settings(self) -> frozenset[str]:
        """A user's whole numbers stay whole, for the likes of `range`."""
        if self.built_in:
            return frozenset()
        return (
            frozenset(k for k, v in self.extra_settings.items() if isinstance(v, Integral))
            - self.fixed
        )

    @cached_property
    def _fixed_settings(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.fixed}

    def _keywords(self, step: Value, values: Iterable[Value]) -> dict[str, Value]:
        keywords = dict(zip(self.numeric, values, strict=True))
        if self.takes_step:
            keywords["step"] = step
        return keywords

    def _for_each_run(self, step: Value, values: Iterable[Value], count: int) -> list[Keywords]:
        """The function's keywords, with Python's own numbers as in a plain loop."""
        keywords = [self._fixed_settings.copy() for _ in range(count)]
        for name, value in self._keywords(step, values).items():
            if name in self._whole_settings:
                column = [self.settings[name]] * count
            else:
                numbers = np.asarray(value, _NUMBER_TYPES.get(name)).ravel().tolist()
                column = numbers if len(numbers) == count else numbers * count
            for own, number in zip(keywords, column, strict=True):
                own[name] = number
        return keywords

    @cached_property
    def trace(self) -> Trace | None:
        """None for a rule that does more than a trace can hold. Its function is called instead."""
        if self.original:
            return self.original.trace
        try:
            return self._record()
        except Exception:  # If the mistake is the rule's, calling it will show that.
            return None

    def _record(self) -> Trace:
        if self.takes_loss:
            raise UntraceableError("it takes the loss")
        fixed = {name: stand_in(value) for name, value in self._fixed_settings.items()}
        function = stand_in(self.function)

        def bind(step: Value, values: Iterable[Value]) -> UpdateFunction:
            return partial(function, **self._keywords(step, values), **fixed)

        kinds = [INT if name in self._whole_settings else FLOAT for name in self.numeric]
        trace = tracing.trace(bind, kinds, self.velocity)
        if self.text:
            check_size_of_trace(trace.written)
        # The built-in rules are known to need no precautions.
        return replace(trace, program=trace.written) if self.built_in else trace

    def why_untraced(self) -> str:
        """Why it has no trace, as the end of a sentence."""
        try:
            self._record()
        except Exception as error:
            if isinstance(error, UntraceableError) and error.args:
                return str(error)
            for frame, number in traceback.walk_tb(error.__traceback__):
                if is_stand_in(frame):
                    return f"its trace stops at {bytecode.describe_line(frame.f_code, number)}"
        return "it does more than a trace can hold"

    def fingerprint(self) -> Hashable:
        """For a cache. It changes with the settings, and with an edit to what the rule reads."""
        behaviour: Hashable = self.text
        if self.trace:
            behaviour = self.trace.program
        elif not self.is_self_contained:
            behaviour = Outside(self.function, self._fixed_settings).fingerprint()
        return self.name, repr(self.settings), behaviour

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around a run: refuses the rule if anything that it refers to has changed meanwhile."""
        if self.is_self_contained:
            yield
            return
        watch = Watch(self.name, self.function, self._fixed_settings)
        yield
        watch.check()

    def on_trial(self) -> AbstractContextManager[None]:
        """Around updates that are no part of a run, so that they leave no mark on one."""
        if self.is_self_contained or self.trace:
            return nullcontext()
        return Watch(self.name, self.function, self._fixed_settings).trial()

    def check_side_by_side(self, start: Value) -> None:
        """Refuses a rule that seeds a generator, from which runs side by side would all draw."""
        if self.is_self_contained or self.trace:
            return
        if traits.is_disturbed_by_other_runs(self, start):
            line = Watch(self.name, self.function, self._fixed_settings).line_that_uses("seed")
            raise RuleError(
                f"{self.name} resets something that runs side by side would share"
                f"{f' ({line})' if line else ''}. For random numbers, keep a generator in state, "
                "as in state.random = np.random.default_rng(0)."
            )

    def initial_state(self, x: Value) -> list[Value]:
        """The state before the first update, for positions of shape (d, n). Velocity is first.

        Without a trace, the only other part is a dictionary of attributes for each run.
        """
        if self.trace:
            return [np.zeros(x.shape) for _ in self.trace.state]
        return [np.zeros(x.shape), np.array([{} for _ in range(x.shape[1])])]

    def advance(
        self,
        x: Value,
        state: Sequence[Value],
        step: Value,
        values: Iterable[Value],
        oracle: Oracle,
        at_x: Value = None,
    ) -> Update:
        """One update of each column of x. Without a trace, the state is changed in place.

        `at_x` is the gradient at x, if that is known. It is used only where the rule asks at x.
        """
        if trace := self.trace:
            others = np.float64(step), *state, *map(np.float64, values)
            (lookahead,) = trace.lookahead(x, x, *others)
            lookahead = _shaped_like(x, lookahead)
            g = oracle.gradients(lookahead) if at_x is None or self.looks_ahead else at_x
            x, *state = [_shaped_like(x, part) for part in trace.update(x, g, *others)]
            return Update(lookahead, g, x, state)
        _, attributes = state
        keywords = self._for_each_run(step, values, len(attributes))
        # Later on it may reuse a gradient. To begin without one is a slip.
        must_ask = step == 0 and not self.takes_loss
        return call_on_columns(
            self.name, self.function, keywords, x, oracle, attributes, at_x,
            takes_loss=self.takes_loss, must_ask=must_ask,
        )  # fmt: skip

    def lookahead(
        self, x: Value, state: Sequence[Value], step: Value, values: Iterable[Value]
    ) -> Value:
        """Where a traced rule would take its next gradient."""
        assert self.trace
        others = np.float64(step), *state, *map(np.float64, values)
        return _shaped_like(x, self.trace.lookahead(x, x, *others)[0])

    @cached_property
    def looks_ahead(self) -> bool:
        return bool(self.trace and self.trace.written.outputs[tracing.LOOKAHEAD_OUT] != tracing.X)

    @property
    def counts_steps(self) -> bool:
        if not self.trace:
            return True
        return tracing.STEP in self.trace.program.needed(self.trace.program.outputs)

    @cached_property
    def _gains(self) -> traits.Gains:
        return self.original._gains if self.original else traits.gains(self)

    @property
    def adaptive(self) -> bool:
        """Whether it rescales the gradient, so that its step size is a distance."""
        return abs(self._gains.twice_small) < 0.75 * abs(self._gains.small)

    @property
    def bounded(self) -> bool:
        """Whether even a huge gradient moves it only so far."""
        return abs(self._gains.huge) < 1e-3 * abs(self._gains.small)

    @cached_property
    def linear(self) -> bool:
        """Whether, on a quadratic, every update multiplies x and the state by one matrix."""
        return self.original.linear if self.original else traits.is_linear(self)

    @property
    def has_closed_form(self) -> bool:
        """Whether theory has formulas for its rate and its best settings on a quadratic."""
        return bool(self.linear and self.family)

    @property
    def has_stability_bound(self) -> bool:
        """Whether it turns unstable at a known step size × curvature."""
        return bool(self.linear or self.family)

    @cached_property
    def family(self) -> str | None:
        """The classical rule whose closed forms hold for this one, whoever wrote it."""
        if self.original:
            return self.original.family
        if self.like:
            return self.like.name
        if self.built_in and self.name in CLASSICAL:
            return self.name
        if not self.linear or self.extra_settings:
            return None
        return next((n for n in CLASSICAL if traits.take_same_path(self, RULES[n])), None)


def must_be_fixed_in_trace(setting: object) -> bool:
    """Whether it is no schedule, and yet nothing that a float could stand for."""
    if setting is None or isinstance(setting, bool | np.bool_):
        return True
    if isinstance(setting, Integral):
        return abs(int(setting)) > LARGEST_COUNT
    return isinstance(setting, float) and math.isinf(setting)


def _shaped_like(x: Value, part: Value) -> Value:
    """A trace gives one number for what is the same in every coordinate."""
    if isinstance(part, np.ndarray) and part.shape == x.shape:
        return part
    return np.full(x.shape, part)


def keyword_parameters(function: object) -> dict[str, inspect.Parameter]:
    """Those after `state` that can be given by name."""
    given = list(inspect.signature(function).parameters.values())[3:] if callable(function) else []
    return {p.name: p for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
