"""Give an expression its meaning, or refuse it."""

import ast
from collections.abc import Callable
from typing import Any

from ravine import checks
from ravine.program.symbols import Value
from ravine.rules.placeholders import Placeholder
from ravine.rules.state import Zeros, read_attribute
from ravine.rules.text import library
from ravine.rules.text.frame import Expression, Frame, Scope
from ravine.rules.text.library import checked
from ravine.rules.text.mistakes import RuleTextError, refusal

Condition = Callable[[Frame], bool]


class LossFailure(Exception):
    """Its cause was raised by the loss, and is not the rule's mistake."""


def expression(node: ast.expr, scope: Scope) -> Expression:
    match node:
        case (
            ast.Subscript(value=owner)
            | ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[owner])
            | ast.Call(func=ast.Attribute(value=owner, attr="get" | "setdefault" | "update"))
        ) if is_state(owner, scope):
            raise no_dictionary(node, scope)
        case ast.Subscript(value=ast.Attribute(attr="shape")):
            return expression(node.value, scope)  # It is refused, with advice.
        case ast.Call(func=ast.Name("float"), args=[ast.Constant("inf" | "-inf")]):
            raise RuleTextError("A rule cannot use a string here. Write `np.inf`.", node.lineno)
        case ast.Constant(value=None | int() | float()):
            return _constant(node.value, node.lineno)
        case ast.Constant():
            kind = "an imaginary number" if isinstance(node.value, complex) else "a string here"
            kind = "`...`" if node.value is ... else kind
            raise RuleTextError(f"A rule cannot use {kind}.", node.lineno)
        case ast.Name() if node.id in scope.variables:
            return _variable(node, scope)
        case ast.Name() if node.id in scope.constants:
            return _constant(scope.constants[node.id], node.lineno)
        case ast.Name() | ast.Attribute() if name := _full_name(node, scope):
            return _library_constant(name, node, scope)
        case ast.Attribute():
            return _attribute(node, scope)
        case ast.BinOp():
            return _binary(node, scope)
        case ast.UnaryOp(op=ast.Not()):
            return condition(node, scope)
        case ast.UnaryOp():
            operate, operand = library.UNARY[type(node.op)], expression(node.operand, scope)
            return lambda frame: checked(operate(operand(frame)))
        case ast.BoolOp():
            return _and_or(node, scope)
        case ast.Compare():
            return _comparison(node, scope)
        case ast.IfExp():
            holds = condition(node.test, scope)
            yes, no = expression(node.body, scope), expression(node.orelse, scope)
            return lambda frame: yes(frame) if holds(frame) else no(frame)
        case ast.Call():
            return _call(node, scope)
    raise refusal(node, node.lineno)


def condition(node: ast.expr, scope: Scope) -> Condition:
    """As Python does, it asks each part for its truth once. A trace counts how often that is."""
    if isinstance(node, ast.BoolOp):
        combine = all if isinstance(node.op, ast.And) else any
        parts = [condition(part, scope) for part in node.values]
        return lambda frame: combine(part(frame) for part in parts)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        holds = condition(node.operand, scope)
        return lambda frame: not holds(frame)
    value = expression(node, scope)
    return lambda frame: bool(value(frame))


# Names.


def _constant(value: Value, line: int) -> Expression:
    try:
        checked(value)
    except RuleTextError as error:
        raise RuleTextError(error.reason, line) from None
    return lambda _: value


def _variable(node: ast.Name, scope: Scope) -> Expression:
    name = node.id
    if name == scope.state:
        raise RuleTextError(f"Name a part of the state, as in `{name}.v`.", node.lineno)
    if name in scope.functions:
        raise RuleTextError(f"`{name}` is a function. Call it, as in `{name}(x)`.", node.lineno)

    def read(frame: Frame) -> Value:
        if name not in frame.variables:
            raise RuleTextError(
                f"`{name}` has no value yet. To keep one from the last update, "
                f"write `{scope.state}.{name}`."
            )
        return frame.variables[name]

    return read


def _full_name(node: ast.expr, scope: Scope) -> str | None:
    """Such as "numpy.linalg.norm". None unless it begins with a name from outside the text."""
    if isinstance(node, ast.Attribute):
        owner = _full_name(node.value, scope)
        return owner and f"{owner}.{node.attr}"
    if isinstance(node, ast.Name) and node.id not in (*scope.variables, *scope.constants):
        return scope.imported.get(node.id, node.id)
    return None


def _library_constant(name: str, node: ast.expr, scope: Scope) -> Expression:
    if name in library.CONSTANTS:
        return _constant(library.CONSTANTS[name], node.lineno)
    if name in library.LIBRARY:
        typed = ast.unparse(node)
        raise RuleTextError(f"`{typed}` is a function. Call it, as in `{typed}(x)`.", node.lineno)
    raise _unknown(name, node, scope, is_called=False)


def _unknown(name: str, node: ast.expr, scope: Scope, is_called: bool) -> RuleTextError:
    first = name.split(".")[0]
    known = [one.replace("numpy", "np") for one in (*library.LIBRARY, *library.CONSTANTS)]
    namesake = next((one for one in known if one.endswith(f".{name.split('.')[-1]}")), None)
    if first in library.MODULES:
        alike = [
            one for one in known if is_called == (one.replace("np", "numpy") in library.LIBRARY)
        ]
        hint = checks.suggestion(name.replace("numpy", "np"), alike, cutoff=0.8)
        hint = f" Write `{namesake}`." if namesake else hint
        return RuleTextError(f"A rule cannot use `{ast.unparse(node):.60}`.{hint}", node.lineno)

    own = scope.functions if is_called else scope.variables | scope.constants.keys()
    hint = checks.suggestion(first, own)
    if first in ("loss", "step", "momentum"):
        hint = f" Add `{first}` to the function's parameters."
    elif first == "print":
        hint = " The lab's step table and arithmetic show a run's numbers."
    elif namesake and (is_called or first == "pi"):
        hint = f" Write `{namesake}`."
    elif not (hint or is_called) and scope.state:
        hint = (
            f" Assign to it first, make it a parameter, or keep it in `{scope.state}.{first:.60}`."
        )
    return RuleTextError(f"A rule does not know `{first:.60}`.{hint}", node.lineno)


def is_state(node: ast.expr, scope: Scope) -> bool:
    return isinstance(node, ast.Name) and node.id == scope.state


def no_dictionary(node: ast.expr, scope: Scope) -> RuleTextError:
    return RuleTextError(
        f"The state is no dictionary. Write `{scope.state}.v`, which starts as zeros. "
        f'To ask whether it is set, write `hasattr({scope.state}, "v")`.',
        node.lineno,
    )


def state_name(name: str, line: int) -> str:
    if name.startswith("_"):
        raise RuleTextError(
            f"A name in the state cannot begin with `_`, as `{name:.60}` does.", line
        )
    return name


def _attribute(node: ast.Attribute, scope: Scope) -> Expression:
    if is_state(node.value, scope):
        name = state_name(node.attr, node.lineno)
        return lambda frame: read_attribute(frame.state, name)
    owner = expression(node.value, scope)
    if node.attr == "size":
        return lambda frame: owner(frame).size
    advice = ""
    if node.attr == "shape":
        advice = " For the number of coordinates, write `x.size`."
    elif node.attr == "T":
        advice = " A vector needs no transpose: `g @ g` is a dot product."
    elif node.attr in library.ARRAY_METHODS:
        advice = f" Call it, as in `x.{node.attr}()`."
    raise RuleTextError(f"A rule cannot use `.{node.attr:.60}` here.{advice}", node.lineno)


# Operators.


def _binary(node: ast.BinOp, scope: Scope) -> Expression:
    if type(node.op) not in library.BINARY:
        raise refusal(node.op, node.lineno)
    operate, _ = library.BINARY[type(node.op)]
    left, right = expression(node.left, scope), expression(node.right, scope)
    return lambda frame: checked(operate(left(frame), right(frame)))


def _and_or(node: ast.BoolOp, scope: Scope) -> Expression:
    *earlier, last = (expression(part, scope) for part in node.values)
    deciding_truth = isinstance(node.op, ast.Or)

    def first_deciding(frame: Frame) -> Value:
        for part in earlier:
            value = part(frame)
            if bool(value) == deciding_truth:
                return value
        return last(frame)

    return first_deciding


def _comparison(node: ast.Compare, scope: Scope) -> Expression:
    if any(isinstance(part, ast.Constant) and part.value is None for part in node.comparators):
        return _comparison_with_none(node, scope)
    first, links = expression(node.left, scope), []
    for op, operand in zip(node.ops, node.comparators, strict=True):
        if isinstance(op, ast.Is | ast.IsNot):
            raise RuleTextError("`is` is only for `is None`. For numbers, write `==`.", node.lineno)
        if type(op) not in library.COMPARISONS:
            raise refusal(op, node.lineno)
        links.append((library.COMPARISONS[type(op)], expression(operand, scope)))
    *earlier, (compare_last, last) = links

    def chain(frame: Frame) -> Value:
        left = first(frame)
        for compare, operand in earlier:
            right = operand(frame)
            if not (result := compare(left, right)):
                return result
            left = right
        return compare_last(left, last(frame))

    return chain


def _comparison_with_none(node: ast.Compare, scope: Scope) -> Expression:
    if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Is | ast.IsNot):
        raise RuleTextError("To ask for `None`, write `is None` or `is not None`.", node.lineno)
    operand, wants_none = expression(node.left, scope), isinstance(node.ops[0], ast.Is)

    def compare(frame: Frame) -> bool:
        value = operand(frame)
        if (value.kind.type if isinstance(value, Placeholder) else type(value)) is Zeros:
            raise RuleTextError(
                "The state reads as zeros until it is set, so this is never `None`. "
                'To ask whether state.v is set, write `hasattr(state, "v")`.'
            )
        return (value is None) == wants_none

    return compare


# Calls.


def _call(node: ast.Call, scope: Scope) -> Expression:
    name = _full_name(node.func, scope)
    match node.func:
        case _ if name in ("hasattr", "getattr"):
            return _question_to_state(name, node, scope)
        case _ if name in library.LIBRARY:
            return _library_call(name, node, scope)
        case _ if name == "range":
            raise RuleTextError("`range` is only for `for k in range(n):`.", node.lineno)
        case _ if name and name not in library.CONSTANTS:
            raise _unknown(name, node.func, scope, is_called=True)
        case ast.Name(id=handed) if handed in scope.functions:
            return _handed_call(handed, node, scope)
        case ast.Attribute(attr=method) if not is_state(node.func.value, scope):
            if method in library.ARRAY_METHODS:
                owner = expression(node.func.value, scope)
                values = arguments(node, library.ARRAY_METHODS[method], scope)
                return lambda frame: checked(getattr(owner(frame), method)(*values(frame)))
        case ast.Name("loss" | "f" as called):
            raise RuleTextError(
                f"`{called}` is no function. To get the loss, name a parameter `loss`, and give it "
                "no default.",
                node.lineno,
            )
    expression(node.func, scope)  # It may have a mistake of its own.
    raise RuleTextError(
        f"`{ast.unparse(node.func):.60}` is no function. For a product, write `* (`.",
        node.lineno,
    )


def arguments(
    node: ast.Call, counts: range, scope: Scope, keywords: tuple[str, ...] = ()
) -> Callable[[Frame], list[Value]]:
    """The values that are passed by their place. Only these keywords may follow them."""
    called = f"`{ast.unparse(node.func):.60}`"
    named = [keyword.arg for keyword in node.keywords]
    for name in named:
        if name not in keywords or named.count(name) > 1:
            given = f"`{name:.60}=`" if name else "`**`"
            advice = " Leave it out: x and its gradient are floats." if name == "dtype" else ""
            raise RuleTextError(f"In a rule, {called} does not take {given}.{advice}", node.lineno)
    values = [expression(argument, scope) for argument in node.args]
    if len(values) not in counts:
        wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        noun = "value" if wanted == "1" else "values"
        raise RuleTextError(
            f"In a rule, {called} takes {wanted} {noun}, but here it has {len(values)}.",
            node.lineno,
        )
    return lambda frame: [value(frame) for value in values]


def _library_call(name: str, node: ast.Call, scope: Scope) -> Expression:
    function = library.LIBRARY[name]
    if name in library.FILLING:
        values = _length(node, scope)
    else:
        values = arguments(node, function.counts, scope, function.keywords)
    keywords = {str(one.arg): expression(one.value, scope) for one in node.keywords}

    def call(frame: Frame) -> Value:
        chosen = function.traced if isinstance(frame.size, Placeholder) else function.plain
        given = values(frame)
        return checked(chosen(*given, **{key: value(frame) for key, value in keywords.items()}))

    return call


def _length(node: ast.Call, scope: Scope) -> Callable[[Frame], list[Value]]:
    """The argument of `np.zeros`, which is the only place for `x.shape`."""
    match node.args:
        case [ast.Attribute(value=vector, attr="shape")] if not node.keywords:
            owner = expression(vector, scope)
            return lambda frame: [owner(frame).shape]
    values = arguments(node, range(1, 2), scope)

    def length(frame: Frame) -> list[Value]:
        (count,) = values(frame)
        is_size = isinstance(count, int) and isinstance(frame.size, int) and count == frame.size
        if not (is_size or isinstance(count, Placeholder)):
            raise RuleTextError("Every vector is as long as x. Write `np.zeros_like(x)`.")
        return [count]

    return length


def _handed_call(name: str, node: ast.Call, scope: Scope) -> Expression:
    if not node.args and not node.keywords:
        raise RuleTextError(f"Say where, as in `{name}(x)`.", node.lineno)
    count = scope.functions[name]
    values = arguments(node, range(count, count + 1), scope)

    def call(frame: Frame) -> Value:
        given = values(frame)
        for value in given:
            check_position(value, frame, f"`{name}` is given")
        try:
            return frame.variables[name](*given)
        except Exception as error:
            raise LossFailure from error

    return call


def check_position(value: Any, frame: Frame, doing: str) -> None:
    """`doing` begins the sentence that refuses what is no position."""
    if isinstance(frame.size, Placeholder):
        return  # The tracer checks it.
    if value is None or (frame.size > 1 and getattr(value, "size", 1) == 1):
        got = "`None`" if value is None else "one number"
        raise RuleTextError(f"{doing} {got}, but a position has a number for each coordinate.")
    if isinstance(value, complex) or (hasattr(value, "dtype") and value.dtype.kind == "c"):
        raise RuleTextError(f"{doing} complex numbers. Is there a root of a negative one?")


def _question_to_state(question: str, node: ast.Call, scope: Scope) -> Expression:
    match question, node.args, node.keywords:
        case "hasattr", [owner, ast.Constant(str(name))], [] if is_state(owner, scope):
            state_name(name, node.lineno)
            return lambda frame: name in vars(frame.state)
        case "getattr", [owner, ast.Constant(str(name)), default], [] if is_state(owner, scope):
            state_name(name, node.lineno)
            otherwise = expression(default, scope)
            return lambda frame: vars(frame.state).get(name, otherwise(frame))
    raise RuleTextError(
        f'`{question}` is only for the state: `hasattr(state, "v")` or `getattr(state, "v", 0)`.',
        node.lineno,
    )
