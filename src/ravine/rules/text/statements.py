"""Give a statement its meaning, or refuse it."""

import ast
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto

from ravine.program.symbols import Value
from ravine.rules.text import library
from ravine.rules.text.expressions import (
    arguments,
    check_position,
    condition,
    expression,
    is_state,
    no_dictionary,
    state_name,
)
from ravine.rules.text.frame import Frame, Scope
from ravine.rules.text.library import checked
from ravine.rules.text.mistakes import RuleTextError, refusal

_WORK_OF_A_CALL = 5
"""Of `gradient` or `loss`, in operations."""
_IN_A_TYPE = (
    ast.Name | ast.Attribute | ast.Load | ast.Constant
    | ast.Subscript | ast.Tuple | ast.List | ast.BinOp | ast.BitOr
)  # fmt: skip


class Jump(Enum):
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()


Statement = Callable[[Frame], Jump | None]
Store = Callable[[Frame, Value], None]


def block(nodes: Sequence[ast.stmt], scope: Scope, in_loop: bool = False) -> Statement:
    steps = [(one.lineno, _work(one, scope), _statement(one, scope, in_loop)) for one in nodes]

    def run(frame: Frame) -> Jump | None:
        for line, work, statement in steps:
            frame.line = line
            frame.work += work
            if jump := statement(frame):
                return jump
        return None

    return run


def _work(node: ast.stmt, scope: Scope) -> int:
    """The operations that it counts for: itself and its expressions, without any blocks in it."""
    work = 1
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            for one in ast.walk(part):
                if isinstance(one, ast.Name) and one.id in scope.functions:
                    work += _WORK_OF_A_CALL - 1
                elif isinstance(one, ast.operator | ast.unaryop | ast.cmpop | ast.Call):
                    work += 1
                elif isinstance(one, ast.BoolOp):
                    work += len(one.values) - 1
                elif isinstance(one, ast.Tuple):
                    work += len(one.elts)
    return work


def is_comment(node: ast.stmt) -> bool:
    """A string by itself, such as a docstring."""
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _statement(node: ast.stmt, scope: Scope, in_loop: bool) -> Statement:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant(str())):
            return lambda _: None
        case ast.Assign():
            return _assignment(node.targets, node.value, scope)
        case ast.AnnAssign(value=ast.expr() as value):
            check_annotation(node.annotation)
            return _assignment([node.target], value, scope)
        case ast.AugAssign():
            return _assignment_in_place(node, scope)
        case ast.If():
            holds = condition(node.test, scope)
            yes, no = block(node.body, scope, in_loop), block(node.orelse, scope, in_loop)
            return lambda frame: yes(frame) if holds(frame) else no(frame)
        case ast.For() | ast.While():
            return _loop(node, scope)
        case ast.Break() | ast.Continue():
            jump = Jump.BREAK if isinstance(node, ast.Break) else Jump.CONTINUE
            if not in_loop:
                raise RuleTextError(f"`{jump.name.lower()}` belongs inside a loop.", node.lineno)
            return lambda _: jump
        case ast.Return(value=None):
            raise RuleTextError("Return the next position, as in `return x + v`.", node.lineno)
        case ast.Return(value=ast.expr() as value):
            return _return(value, scope)
        case ast.Expr() | ast.AnnAssign():
            if node.value:
                expression(node.value, scope)  # It may be refused by name, as `print` is.
            raise RuleTextError(
                "This line has no effect. Assign its value with `=`, or `return` it.", node.lineno
            )
    raise refusal(node, node.lineno)


def check_annotation(node: ast.expr | None) -> None:
    """A type is never looked at. But Python would run it, if the text were copied to a program."""
    for part in ast.walk(node) if node else ():
        if not isinstance(part, _IN_A_TYPE):
            assert node
            raise RuleTextError("A type must be a plain one, such as `float`.", node.lineno)


def _store(target: ast.expr, scope: Scope) -> Store:
    match target:
        case ast.Name(id=name) if name == scope.state or name in scope.functions:
            raise RuleTextError(
                f"The rule needs `{name}` as it is. Choose another name here, such as `g`, or "
                f"`{scope.state}.v` for what lasts.",
                target.lineno,
            )
        case ast.Name(id=name):
            return lambda frame, value: frame.variables.__setitem__(name, value)
        case ast.Attribute() if is_state(target.value, scope):
            name = state_name(target.attr, target.lineno)
            return lambda frame, value: setattr(frame.state, name, value)
        case ast.Attribute():
            raise RuleTextError(
                f"A rule cannot assign to `{ast.unparse(target):.60}`. "
                f"What lasts goes in `{scope.state}`.",
                target.lineno,
            )
        case ast.Subscript() if is_state(target.value, scope):
            raise no_dictionary(target, scope)
    raise refusal(target, target.lineno)


def _assignment(targets: Sequence[ast.expr], source: ast.expr, scope: Scope) -> Statement:
    match targets, source:
        case [ast.Tuple(names)], ast.Tuple(sources) if len(names) == len(sources):
            return _parallel_assignment(names, sources, scope)
    stores, value_of = [_store(target, scope) for target in targets], expression(source, scope)

    def assign(frame: Frame) -> None:
        value = value_of(frame)
        for store in stores:
            store(frame, value)

    return assign


def _parallel_assignment(
    targets: Sequence[ast.expr], sources: Sequence[ast.expr], scope: Scope
) -> Statement:
    """As in `a, b = b, a`."""
    stores = [_store(target, scope) for target in targets]
    values_of = [expression(source, scope) for source in sources]

    def assign(frame: Frame) -> None:
        values = [value_of(frame) for value_of in values_of]
        for store, value in zip(stores, values, strict=True):
            store(frame, value)

    return assign


def _assignment_in_place(node: ast.AugAssign, scope: Scope) -> Statement:
    if type(node.op) not in library.BINARY:
        raise refusal(node.op, node.lineno)
    _, operate = library.BINARY[type(node.op)]
    store = _store(node.target, scope)
    before, operand = expression(node.target, scope), expression(node.value, scope)
    return lambda frame: store(frame, checked(operate(before(frame), operand(frame))))


def _return(node: ast.expr, scope: Scope) -> Statement:
    value_of = expression(node, scope)

    def give_back(frame: Frame) -> Jump:
        frame.result = value_of(frame)
        check_position(frame.result, frame, "This returns")
        return Jump.RETURN

    return give_back


def _loop(node: ast.For | ast.While, scope: Scope) -> Statement:
    if node.orelse:
        raise RuleTextError("A rule cannot use `else` after a loop.", node.orelse[0].lineno)
    rounds = _rounds_of_for(node, scope) if isinstance(node, ast.For) else _rounds(node, scope)
    body, work = block(node.body, scope, in_loop=True), _work(node, scope)

    def loop(frame: Frame) -> Jump | None:
        for _ in rounds(frame):
            jump = body(frame)
            if jump is Jump.RETURN:
                return jump
            if jump is Jump.BREAK:
                break
            frame.line = node.lineno
            frame.work += work
            frame.check_work(node.lineno)
        return None

    return loop


def _rounds(node: ast.While, scope: Scope) -> Callable[[Frame], Iterable[None]]:
    holds = condition(node.test, scope)

    def rounds(frame: Frame) -> Iterable[None]:
        while holds(frame):
            yield

    return rounds


def _rounds_of_for(node: ast.For, scope: Scope) -> Callable[[Frame], Iterable[None]]:
    store, values = _store(node.target, scope), _values_to_loop_over(node.iter, scope)

    def rounds(frame: Frame) -> Iterable[None]:
        for value in values(frame):
            store(frame, value)
            yield

    return rounds


def _values_to_loop_over(node: ast.expr, scope: Scope) -> Callable[[Frame], Iterable[Value]]:
    is_hidden = "range" in (*scope.variables, *scope.constants, *scope.imported)
    match node:
        case ast.Call(ast.Name("range")) if not is_hidden:
            bounds = arguments(node, range(1, 4), scope)
            return lambda frame: range(*bounds(frame))
        case ast.Tuple(entries) | ast.List(entries):
            values_of = [expression(entry, scope) for entry in entries]
            return lambda frame: [value_of(frame) for value_of in values_of]
    raise RuleTextError(
        "A `for` loop goes over `range(n)`, or over values in brackets, as in `(1, 2)`.",
        node.lineno,
    )
