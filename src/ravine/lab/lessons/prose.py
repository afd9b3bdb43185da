"""A lesson's text, with LaTeX between dollar signs, as nodes that can hold nothing but text."""

import re
import string
import unicodedata
from collections import deque

from ravine import checks

Node = str | tuple[str, list["Node"]]
"""Text, or a kind and its contents. The page has a fixed element for each kind."""

_MAX_DEPTH = 20
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_LETTERS = {
    spelt: unicodedata.lookup(f"greek {size} letter {name.replace('lambda', 'lamda')}")
    for name in _GREEK.split()
    for spelt, size in ((name, "small"), (name.title(), "capital"))
} | {"varepsilon": "ε", "varphi": "φ", "ell": "ℓ"}


def _pairs(text: str) -> dict[str, str]:
    return dict(zip(text.split()[::2], text.split()[1::2], strict=True))


_OPERATORS = _pairs(
    "= = < < > > + + - − le ≤ leq ≤ ge ≥ geq ≥ ne ≠ neq ≠ lt < gt > approx ≈ sim ∼ propto ∝ ll ≪ "
    "gg ≫ equiv ≡ in ∈ to → rightarrow → gets ← leftarrow ← Rightarrow ⇒ implies ⇒ mapsto ↦ pm ± "
    "times × cdot · odot ⊙ circ ∘"
)
_SIGNS = _pairs(
    "nabla ∇ partial ∂ infty ∞ sum ∑ prod ∏ int ∫ ldots … dots … cdots ⋯ top ⊤ star ⋆ ast * | ‖ "
    "lVert ‖ rVert ‖ lvert | rvert | mid | langle ⟨ rangle ⟩ prime ′ { { } } % % $ $ _ _"
)
_SIGNS |= dict.fromkeys([" ", ",", ";", ":", "quad", "qquad"], " ")
_SIGNS |= dict.fromkeys(["!", "left", "right", "big", "bigl", "bigr", "displaystyle"], "")
_FUNCTIONS = ("sin", "cos", "tan", "tanh", "exp", "log", "ln", "min", "max", "arg", "lim", "det")
_ACCENTS = _pairs("hat \u0302 tilde \u0303 bar \u0304 dot \u0307 ddot \u0308 vec \u20d7")
_UPRIGHT = ("text", "mathrm", "operatorname")
_BOLD = ("mathbf", "boldsymbol")
_FRACTIONS = ("frac", "tfrac", "dfrac")
_COMMANDS = [*_LETTERS, *_OPERATORS, *_SIGNS, *_FUNCTIONS, *_ACCENTS, *_UPRIGHT, *_BOLD]
_COMMANDS += [*_FRACTIONS, "sqrt", "mathbb", "mathcal"]

# As in Pandoc, "$5 or $10" is not maths: maths touches both signs, and no digit follows. With a
# space at both ends it is maths if it plainly looks it.
_MATHS = re.compile(
    r"\\\$|\$\$([^$]+)\$\$|\\\(([^$]+?)\\\)|\$(?! )((?:\\.|[^$\\])+)(?<! )\$(?!\d)"
    r"|\$( (?=[^$]*[\\^_=])[^$]+ )\$"
)
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
# Between double quotes, TOML takes the start of \beta, \theta or \nabla for an escape.
_ESCAPES = {"\b": "b", "\t": "t", "\n": "n", "\f": "f", "\r": "r"}


def nodes(text: str) -> list[Node]:
    r"""
    >>> nodes(r"Take $\eta_k < 2$.")
    ['Take ', ('maths', [('variable', ['η']), ('below', [('variable', ['k'])]), ' < 2']), '.']
    """
    found: list[Node] = []
    text, end = text.strip(), 0
    for match in _MATHS.finditer(text):
        found += _words(text[end : match.start()])
        end = match.end()
        if not match.lastindex:
            found.append("$")
            continue
        latex = re.sub("([\b\t\n\f\r])([a-zA-Z]+)", _unescaped, match[match.lastindex])
        found.append(("maths", _group(deque(_TOKEN.findall(latex)), 0)))
    return _joined(found + _words(text[end:]))


def plain(text: str) -> str:
    r"""For a title or a label, which is one line of plain text.

    >>> plain(r"The $\sqrt{\kappa}$ law")
    'The √κ law'
    """
    return _flat(nodes(text))


def _flat(parts: list[Node]) -> str:
    def flat(kind: str, contents: list[Node]) -> str:
        sign = {"above": "^", "below": "_", "break": " "}.get(kind, "")
        return sign + _flat(_bracketed(contents) if sign else contents)

    return "".join(part if isinstance(part, str) else flat(*part) for part in parts)


def _words(text: str) -> list[Node]:
    if re.search(r"\$\\[a-zA-Z]|[\b\f]", text):
        raise ValueError(r"Maths needs a $ touching each end, as in $\eta < 2$.")
    first, *others = (re.sub(r"[ \t\r\n]+", " ", part) for part in re.split(r"\n\s*\n", text))
    gap: Node = ("break", [])
    return [first, *(node for paragraph in others for node in (gap, paragraph))]


def _unescaped(match: re.Match[str]) -> str:
    command = _ESCAPES[match[1]] + match[2]
    return f"\\{command}" if command in _COMMANDS or match[1] in "\b\f" else match[0]


def _joined(parts: list[Node]) -> list[Node]:
    joined: list[Node] = []
    for part in filter(None, parts):
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return joined


def _group(tokens: deque[str], depth: int, tight: bool = False) -> list[Node]:
    """Up to the closing brace, or at depth 0 to the end. A `tight` group has no spaces."""
    parts: list[Node] = []
    while tokens and tokens[0] != "}":
        before = _flat(parts[-1:]).rstrip()[-1:]
        if sign := _OPERATORS.get(tokens[0].removeprefix("\\")):
            tokens.popleft()
            unary = not before or before in "([,/" or before in _OPERATORS.values()
            parts.append(sign if tight or unary or sign == "·" else f" {sign} ")
        else:
            parts += filter(None, _atom(tokens, depth, tight))
    if bool(tokens) != bool(depth):
        raise ValueError("The braces in the maths do not pair up. Give each { its }.")
    if tokens:
        tokens.popleft()
    return _joined(parts)


def _atom(tokens: deque[str], depth: int, tight: bool) -> list[Node]:
    if depth > _MAX_DEPTH:
        raise ValueError(f"Maths may nest {_MAX_DEPTH} deep. Write it more simply.")
    token = tokens.popleft()

    def argument(tight: bool = tight) -> list[Node]:
        while tokens and tokens[0].isspace():
            tokens.popleft()
        if not tokens or tokens[0] == "}":
            raise ValueError(f"Something must follow {token}, as in {token}{{x}}.")
        return _atom(tokens, depth + 1, tight)

    if token == "{":
        return _group(tokens, depth + 1, tight)
    if token in "^_":
        return [("above" if token == "^" else "below", argument(tight=True))]
    if token.isalpha():
        return [("variable", [token])]
    if not token.startswith("\\"):
        spelt = {"'": "′", "-": "−", "~": " ", ",": "," if tight else ", "}
        return [] if token in string.whitespace else [spelt.get(token, token)]

    name = token[1:]
    if name in _LETTERS:
        return [("variable", [_LETTERS[name]]) if name.islower() else _LETTERS[name]]
    if name in _SIGNS or name in _OPERATORS:
        return [(_SIGNS | _OPERATORS)[name]]
    if name in _FUNCTIONS:
        return [name + " " * (not tight and bool(tokens) and tokens[0] == " ")]
    if name in _FRACTIONS:
        above, below = argument(), _bracketed(argument())
        if re.search(r"[+−±/ ]", re.sub(r"\([^()]*\)", "", _flat(above))):
            above = ["(", *above, ")"]
        return [*above, "/", *below] if _ends_term(tokens) else ["(", *above, "/", *below, ")"]
    if name == "sqrt" and not (tokens and tokens[0] == "["):
        under = argument()
        return ["√", *(_bracketed(under) if _ends_term(tokens) else ["(", *under, ")"])]
    if name in _ACCENTS:
        return [("variable", [_flat(argument()) + _ACCENTS[name]])]
    if name in _UPRIGHT and tokens and tokens[0] == "{" and "}" in tokens:
        return ["".join(tokens.popleft() for _ in range(tokens.index("}") + 1))[1:-1]]
    if name in _BOLD or name == "mathbb":
        return [("bold", [_flat(argument())])]
    if name == "mathcal":
        return argument()
    guess = checks.suggestion(name, set(_COMMANDS) - {name})
    raise ValueError(
        f"The maths has no command {token:.40} in this form.{guess or ' Type the sign itself.'}"
    )


def _ends_term(tokens: deque[str]) -> bool:
    """If not, brackets are needed: on one line, 1/2 x reads as 1/(2x), and √x y as √(xy)."""
    after = next((token for token in tokens if not token.isspace()), ".").removeprefix("\\")
    return after in (*".,;)]}", "right", *_OPERATORS)


def _bracketed(parts: list[Node]) -> list[Node]:
    """In brackets, unless it is one number, or one letter with its indices."""
    base = [p for p in parts if isinstance(p, str) or p[0] not in ("above", "below")]
    single = re.fullmatch(r"[\d.]*|√?.", _flat(base))
    return parts if single else ["(", *parts, ")"]
