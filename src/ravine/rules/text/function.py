"""A rule's text, called as its function would be, within limits on its work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ravine.program.code import Program
from ravine.program.functions import EXPANSIONS
from ravine.program.symbols import Value
from ravine.rules.calling import Gradient
from ravine.rules.placeholders import UntraceableError
from ravine.rules.state import RuleError, State
from ravine.rules.text import definition
from ravine.rules.text.expressions import LossFailure
from ravine.rules.text.frame import Frame
from ravine.rules.text.library import checked
from ravine.rules.text.mistakes import RuleTextError, plainly

# Work is counted in operations, not seconds, so that every machine refuses the same rules.
MAX_WORK_IN_UPDATE = 10_000
FREE_WORK_IN_UPDATE = 100
MAX_FURTHER_WORK_IN_RUN = 2_000_000
"""Beyond each update's free work. An operation counts once more for each 100 coordinates."""
_MOST_WORK_IN_TRACE = 4_000
"""Over all the ways through its `if`s."""
_LARGEST_TRACE, _SIZE_OF_A_FUNCTION = 400, 30
"""In plain operations. A larger trace could take minutes to compile, which nothing interrupts."""
WORK_SO_FAR = "_work"
"""Its name in the state, which no text can use."""
_TOO_LONG = "it has too many operations"
_seconds_left: ContextVar[float] = ContextVar("seconds_left", default=float("inf"))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Refuses a rule once the updates of all texts within this have taken so long together.

    It is for the lab, where one link may ask for many runs, and a gradient may be costly.
    """
    token = _seconds_left.set(seconds)
    try:
        yield
    finally:
        _seconds_left.reset(token)


class TextFunction:
    def __init__(self, text: str) -> None:
        self.text = text
        self._definition = definition.read(text)
        self.__name__ = self._definition.name
        self.__signature__ = self._definition.signature
        self.line = self._definition.line
        """That of its `def`."""
        parameters = self.__signature__.parameters
        self._names = tuple(parameters)
        self._defaults = {k: p.default for k, p in parameters.items() if p.default is not p.empty}

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFunction, (self.text,)

    def __call__(
        self, x: Value, gradient: Gradient, state: State, /, *more: Value, **named: Value
    ) -> Value:
        frame = self._frame(x, gradient, state, *more, **named)
        frame.most_work = MAX_WORK_IN_UPDATE
        began = time.perf_counter()
        try:
            self._update(frame)
            _count_towards_run(frame, self.line)
            _count_time(time.perf_counter() - began, self.line)
        except LossFailure as failure:
            error = failure.__cause__
            assert error
            if not isinstance(error, RuleError):
                raise error from None
            raise self.mistake(str(error), frame.line) from None
        except RuleTextError as error:
            raise self.mistake(error.reason, error.line or frame.line) from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            # A division by 0 or an overflow passes: it ends the run, as in a Python function.
            raise self.mistake(plainly(str(error)), frame.line) from None
        return frame.result

    def mistake(self, reason: str, line: int) -> RuleTextError:
        mistake = RuleTextError(reason, line)
        mistake.name, mistake.text = self.__name__, self.text
        return mistake

    def for_tracing(self) -> Callable[..., Value]:
        """The function for one trace, which calls it several times on placeholders."""
        work_left = _MOST_WORK_IN_TRACE

        def traced(*values: Value, **named: Value) -> Value:
            nonlocal work_left
            frame = self._frame(*values, **named)
            frame.most_work = work_left
            try:
                self._update(frame)
                frame.check_work(frame.line)
            except Exception as failure:
                error = failure.__cause__ or failure
                if frame.work > work_left:
                    raise UntraceableError(_TOO_LONG) from None
                if isinstance(error, UntraceableError) and error.args:
                    raise error from None
                raise UntraceableError(f"its trace stops at line {frame.line}") from None
            finally:
                work_left -= frame.work
            return frame.result

        return traced

    def _frame(self, /, *values: Value, **named: Value) -> Frame:
        variables = self._defaults | dict(zip(self._names, values, strict=False)) | named
        if len(variables) != len(self._names):
            self.__signature__.bind(*values, **named)  # It says which is missing or unknown.
        x, _, state = values[:3]
        return Frame(variables, state, x.size, line=self.line)

    def _update(self, frame: Frame) -> None:
        for name in self._names[3:]:
            checked(frame.variables[name])
        if not self._definition.body(frame):
            raise RuleTextError(
                "The rule ends without `return`. Return the next position, as in `return x + v`.",
                self._definition.last_line,
            )


def check_size_of_trace(program: Program) -> None:
    sizes = (_SIZE_OF_A_FUNCTION if one.op in EXPANSIONS else 1 for one in program.instructions)
    if sum(sizes) > _LARGEST_TRACE:
        raise UntraceableError(_TOO_LONG)


def _count_time(seconds: float, line: int) -> None:
    _seconds_left.set(_seconds_left.get() - seconds)
    if _seconds_left.get() < 0:
        raise RuleTextError(
            "The rule takes too long for the page to wait. Give its loops fewer rounds, or take "
            "fewer steps.",
            line,
        )


def _count_towards_run(frame: Frame, line: int) -> None:
    if frame.work <= FREE_WORK_IN_UPDATE:
        return
    kept = vars(frame.state)
    further = (frame.work - FREE_WORK_IN_UPDATE) * (1 + frame.size // 100)
    kept[WORK_SO_FAR] = kept.get(WORK_SO_FAR, 0) + further
    if kept[WORK_SO_FAR] > MAX_FURTHER_WORK_IN_RUN:
        raise RuleTextError(
            "The rule is past the limit on the work of one run. Give its loops fewer rounds, or "
            "take fewer steps.",
            line,
        )
