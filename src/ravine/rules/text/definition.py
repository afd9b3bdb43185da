"""Read a text's one function, and what stands around it: imports, constants and the decorator."""

import ast
import io
import textwrap
import tokenize
from contextlib import suppress
from difflib import get_close_matches
from inspect import Parameter, Signature
from typing import NamedTuple

from ravine.program.symbols import Value
from ravine.rules.text import library
from ravine.rules.text.expressions import expression, is_state
from ravine.rules.text.frame import Frame, Scope
from ravine.rules.text.mistakes import RuleTextError, plainly, refusal, unreadable
from ravine.rules.text.statements import Statement, block, check_annotation, is_comment

MAX_CHARACTERS = 5_000
MAX_NESTING = 50
MAX_PARAMETERS = 20
MAX_TOKENS_IN_STATEMENT = 300
_OPENING = {tokenize.LPAR, tokenize.LSQB, tokenize.LBRACE, tokenize.INDENT}
_CLOSING = {tokenize.RPAR, tokenize.RSQB, tokenize.RBRACE, tokenize.DEDENT}
_FORM = "def mine(x, gradient, state, lr):"
_BY_PLACE = ("x", "gradient", "state")
_USUAL_IMPORTS = {"np": "numpy", "math": "math", "ravine": "ravine"}
_IMPORTABLE = {*library.MODULES, *library.CONSTANTS, "ravine", "ravine.rule"}
_IMPORTABLE |= {name for name in library.LIBRARY if "." in name}
_FOR_TYPES = ("typing.", "collections.abc.", "numpy.typing.")
_HANDED = {"loss": 1, "orthogonalise": 2}
"""The functions that a parameter with no default gets, and how many values each takes."""


class Definition(NamedTuple):
    name: str
    signature: Signature
    body: Statement
    line: int
    last_line: int


def read(text: str) -> Definition:
    tree = parsed(text)
    _check_nesting(tree)
    imported, constants = dict(_USUAL_IMPORTS), dict[str, Value]()
    outside = Scope(imported, constants)
    for place, node in enumerate(tree.body):
        match node:
            case ast.FunctionDef():
                _check_nothing_follows(tree.body[place + 1 :])
                return _function(node, outside)
            case ast.Import() | ast.ImportFrom():
                for name, full_name in _imports(node).items():
                    imported[name] = full_name
                    constants.pop(name, None)
            case ast.Assign([ast.Name(name)]):
                constants[name] = _number(node.value, outside)
            case ast.ClassDef() | ast.AsyncFunctionDef():
                raise refusal(node, node.lineno)
            case _ if not is_comment(node):
                raise RuleTextError(f"This belongs inside the function, `{_FORM}`.", node.lineno)
    raise RuleTextError(f"A rule is a function that begins like this: `{_FORM}`.", 1)


def parsed(text: str) -> ast.Module:
    if len(text) > MAX_CHARACTERS:
        raise RuleTextError(f"This is too long. A rule has at most {MAX_CHARACTERS:,} characters.")
    # Word processors and web pages hand over no-break spaces for ordinary ones.
    text = text.removeprefix("\ufeff").replace("\xa0", " ").replace("\r\n", "\n")
    text = textwrap.dedent(text.replace("\r", "\n"))
    _check_tokens(text)
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise RuleTextError(unreadable(error), error.lineno) from None
    except (RecursionError, MemoryError):
        raise _too_deep(None) from None
    except ValueError as error:
        raise RuleTextError(plainly(str(error))) from None


def _check_tokens(text: str) -> None:
    """Before parsing, since in a browser a very deep tree overflows the stack and ends Python."""
    count = depth = elifs = 0
    with suppress(tokenize.TokenError, SyntaxError, UnicodeError):  # The parser stops there too.
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.NEWLINE:
                count = 0
            elif token.type not in (tokenize.COMMENT, tokenize.NL):
                count += 1
            depth += (token.exact_type in _OPENING) - (token.exact_type in _CLOSING)
            elifs += token.string == "elif"  # In the tree, each lies within the one before.
            if max(depth, elifs) > MAX_NESTING:
                raise _too_deep(token.start[0])
            if count > MAX_TOKENS_IN_STATEMENT:
                raise RuleTextError(
                    f"This has more than {MAX_TOKENS_IN_STATEMENT} names, numbers and signs. Split "
                    "it into shorter lines.",
                    token.start[0],
                )


def _too_deep(line: int | None) -> RuleTextError:
    return RuleTextError(
        f"This nests more than {MAX_NESTING} operations and blocks. Split it into shorter lines.",
        line,
    )


def _check_nesting(tree: ast.Module) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    for node in level:
        if isinstance(node, ast.expr | ast.stmt):
            raise _too_deep(node.lineno)


def _check_nothing_follows(nodes: list[ast.stmt]) -> None:
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            raise refusal(node, node.lineno)
        if not is_comment(node):
            raise RuleTextError(
                "This stands after the function. Indent it to make it a part, or leave it out.",
                node.lineno,
            )


def _imports(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """The full name of each name that it brings in."""
    found = {}
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            full_name = f"{'.' * node.level}{node.module}.{alias.name}"
            found[alias.asname or alias.name] = full_name
        else:
            full_name, package = alias.name, alias.name.split(".")[0]
            found[alias.asname or package] = full_name if alias.asname else package
        if full_name not in _IMPORTABLE and not full_name.startswith(_FOR_TYPES):
            raise RuleTextError(
                f"A rule cannot import `{full_name:.60}`. It has NumPy's arithmetic and `math`.",
                node.lineno,
            )
    return found


def _number(node: ast.expr, outside: Scope) -> Value:
    """A constant or a default. It is no array, so no update can change it for the next."""
    if isinstance(node, ast.Tuple):
        raise RuleTextError(
            "This must be one number. Give each its own name, as in `beta1=0.9, beta2=0.999`.",
            node.lineno,
        )
    value_of = expression(node, outside)
    try:
        value = value_of(Frame({}))
    except RuleTextError as error:
        raise RuleTextError(error.reason, node.lineno) from None
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise RuleTextError(plainly(str(error.args[-1])), node.lineno) from None
    if not (value is None or isinstance(value, int | float)):
        raise RuleTextError("This must be one plain number, such as `0.9` or `1e-8`.", node.lineno)
    return value


def _function(node: ast.FunctionDef, outside: Scope) -> Definition:
    for decorator in node.decorator_list:
        first, dot, rest = ast.unparse(decorator).partition(".")
        if outside.imported.get(first, first) + dot + rest != "ravine.rule":
            raise RuleTextError("The only decorator is `@ravine.rule`.", decorator.lineno)
    check_annotation(node.returns)
    signature = _signature(node, outside)
    _, gradient, state, *settings = signature.parameters.values()
    functions = {gradient.name: 1}
    for one in settings:
        if one.name in _HANDED and one.default is one.empty:
            functions[one.name] = _HANDED[one.name]
    assigned = {
        part.id
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
    }
    variables = frozenset({*signature.parameters, *assigned})
    _check_no_recursion(node, variables)
    scope = Scope(outside.imported, outside.constants, variables, functions, state.name)
    body = block(node.body, scope)
    _check_spelling(node, scope)
    return Definition(node.name, signature, body, node.lineno, node.end_lineno or node.lineno)


def _check_no_recursion(node: ast.FunctionDef, variables: frozenset[str]) -> None:
    """In Python, the function's name would hide a constant or a function of that name."""
    for part in (part for statement in node.body for part in ast.walk(statement)):
        if isinstance(part, ast.Name) and part.id == node.name and part.id not in variables:
            raise RuleTextError(f"`{node.name:.60}` cannot call itself.", part.lineno)


def _check_spelling(node: ast.FunctionDef, scope: Scope) -> None:
    """A misspelt `state.velocty` would read as zeros for ever, with no sign of it."""
    parts = [
        part
        for part in ast.walk(node)
        if isinstance(part, ast.Attribute) and is_state(part.value, scope)
    ]
    kept = {part.attr.lower(): part.attr for part in parts if isinstance(part.ctx, ast.Store)}
    # After `v = state.v`, the rule may change it in place.
    aliased = [one.value for one in ast.walk(node) if isinstance(one, ast.Assign)]
    changed = {*kept.values(), *(part.attr for part in parts if part in aliased)}
    for part in parts:
        if part.attr not in changed and (
            like := get_close_matches(part.attr.lower(), kept, 1, 0.8)
        ):
            raise RuleTextError(
                f"`{scope.state}.{part.attr:.60}` is never set. "
                f"Did you mean `{scope.state}.{kept[like[0]]:.60}`?",
                part.lineno,
            )


def _check_order(node: ast.FunctionDef) -> None:
    """The first three go by their place, and may have any name but another parameter's."""
    names = [one.arg for one in node.args.args + node.args.kwonlyargs]
    for place, usual in enumerate(_BY_PLACE):
        given = names[place] if place < len(node.args.args) else None
        if usual in names and given != usual:
            mistake = f"`{usual}` is in the wrong place"
        elif given != usual and given in (None, *_BY_PLACE, "lr", "momentum", "step", *_HANDED):
            mistake = f"`{usual}` is missing"
        else:
            continue
        raise RuleTextError(
            f"The parameter {mistake}. Every rule begins with `x, gradient, state`, in that order, "
            "even if it keeps no state. Then come `lr` and any other settings.",
            node.lineno,
        )
    if "lr" not in names:
        raise RuleTextError("Name the step size `lr`, and put it after `state`.", node.lineno)


def _signature(node: ast.FunctionDef, outside: Scope) -> Signature:
    given = node.args
    if given.vararg or given.kwarg or given.posonlyargs or getattr(node, "type_params", None):
        raise RuleTextError("Name each parameter, without `*args`, `**` or `/`.", node.lineno)
    if len(given.args + given.kwonlyargs) > MAX_PARAMETERS:
        raise RuleTextError(f"A rule has {MAX_PARAMETERS} parameters at most.", node.lineno)
    _check_order(node)
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    parameters: dict[str, Parameter] = {}
    for one, default in zip(given.args + given.kwonlyargs, defaults, strict=True):
        check_annotation(one.annotation)
        if one.arg in parameters:
            raise RuleTextError(f"Two parameters are named `{one.arg:.60}`.", one.lineno)
        kind = (
            Parameter.KEYWORD_ONLY if one in given.kwonlyargs else Parameter.POSITIONAL_OR_KEYWORD
        )
        value = _number(default, outside) if default else Parameter.empty
        parameters[one.arg] = Parameter(one.arg, kind, default=value)
    return Signature(list(parameters.values()))
