"""What is wrong with a rule's text, in a student's words."""

import ast
import re

from ravine.rules.state import RuleError


class RuleTextError(RuleError):
    """A mistake in a rule's text, found when it is read or when it runs."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason, line)
        self.reason = reason
        self.line = line
        """Counted from 1."""
        self.name: str | None = None
        self.text: str | None = None
        """This and the function's name tell which rule it is, if it was found in a run."""

    def __str__(self) -> str:
        if self.line is None:
            return self.reason
        place = f"Line {self.line} of {self.name}" if self.name else f"Line {self.line}"
        return f"{place}: {self.reason}"


_WHOLE_VECTORS = "Work on whole vectors, as in `x - lr * g`."
_NOT_IN_THE_SUBSET: dict[tuple[type[ast.AST], ...], tuple[str, str]] = {
    (ast.Subscript,): ("indexing with `[ ]`", _WHOLE_VECTORS),
    (ast.List,): ("a list", _WHOLE_VECTORS),
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): (
        "a comprehension",
        _WHOLE_VECTORS,
    ),
    (ast.Tuple,): (
        "a tuple here",
        "Return only the next x, keep the rest in `state`, and write decimals with a point.",
    ),
    (ast.Dict, ast.Set): ("a dictionary or a set", "Keep values in `state`, as in `state.v`."),
    (ast.Global, ast.Nonlocal): ("a global variable", "Keep it in `state`, as in `state.v`."),
    (ast.JoinedStr,): ("a string", ""),
    (ast.Lambda,): ("`lambda`", ""),
    (ast.FunctionDef, ast.AsyncFunctionDef): ("a second function", "Write it all in one."),
    (ast.ClassDef,): ("a class", ""),
    (ast.Import, ast.ImportFrom): ("`import` here", "Put it above the function."),
    (ast.Try, ast.TryStar): ("`try`", 'To ask whether state.v is set, use `hasattr(state, "v")`.'),
    (ast.With, ast.AsyncWith): ("`with`", ""),
    (ast.Delete,): ("`del`", ""),
    (ast.NamedExpr,): ("`:=`", "Assign on a line of its own."),
    (ast.Starred,): ("`*` before a value", ""),
    (ast.BitXor,): ("`^`", "For a power, write `**`, as in `g**2`."),
    (ast.LShift, ast.RShift): ("`<<` or `>>`", ""),
    (ast.In, ast.NotIn): ("`in`", ""),
}


def refusal(node: ast.AST, line: int) -> RuleTextError:
    """For a part of Python that has no meaning in a rule's text."""
    name, advice = f"`{type(node).__name__.lower()}`", ""
    for kinds, words in _NOT_IN_THE_SUBSET.items():
        if isinstance(node, kinds):
            name, advice = words
    return RuleTextError(f"A rule cannot use {name}. {advice}".strip(), line)


_DEFAULTS_LAST = "Put the parameters that have no default before those that have one."
_WHOLE_NUMBER = "This needs a whole number, such as `int(n)`."
# A part of Python's message, and what to say in its place.
_PLAINER = {
    "invalid decimal literal": "A product needs its sign: write `2 * x`, not `2x`.",
    "expected ':'": "This line must end with a colon.",
    "expected an indented block": "Indent the lines that belong to a `def`, an `if` or a loop.",
    "unexpected indent": "This line is indented further than the one above.",
    "unindent does not match": "This line's indentation matches none of the lines above.",
    "inconsistent use of tabs": "The indentation mixes tabs and spaces. Use spaces alone.",
    "was never closed": "A bracket that opens here is never closed.",
    "unmatched": "A bracket closes here that was never opened.",
    "Maybe you meant '=='": "To compare, write `==`. One `=` assigns to a name.",
    "forgot a comma": "A sign or a comma is missing between two values, such as `*` for a product.",
    "invalid syntax": "Python cannot read this line. Is a sign, a value or a bracket missing?",
    "non-default argument": _DEFAULTS_LAST,
    "without a default follows": _DEFAULTS_LAST,
    "is ambiguous": (
        "This needs one number, but has one for each coordinate. "
        "Use `np.where`, `np.maximum`, `np.any` or `np.linalg.norm`."
    ),
    "to a scalar index": _WHOLE_NUMBER,
    "arrays can be converted": (
        "This needs one number, but has one for each coordinate. "
        "Use NumPy's function, as in `np.sqrt`."
    ),
    "math domain error": "This takes the root or the logarithm of a number that has none.",
    "cannot be interpreted as an integer": _WHOLE_NUMBER,
    "NoneType": "This calculates with `None`.",
}


def unreadable(error: SyntaxError) -> str:
    code = (error.text or "").partition("#")[0]
    if "```" in code:
        return "Leave out the lines of backticks around the code."
    if re.search(r"\blambda\b", code):
        return "`lambda` is a word of Python's own. Choose another name, such as `lam`."
    return plainly(error.msg)


def plainly(message: str) -> str:
    """One of Python's or NumPy's messages."""
    if message.startswith("invalid character"):
        return f'Python has an {message} here. Type plain signs, such as - * ** <= and ".'
    plainer = (words for part, words in _PLAINER.items() if part in message)
    return next(plainer, f"{message[:1].upper()}{message[1:200].rstrip('.')}.")
