"""Split a formula into tokens, and a run of letters such as `2pixy` into its words."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from ravine.checks import suggestion
from ravine.objectives.formula.errors import FormulaError
from ravine.objectives.formula.vocabulary import (
    FUNCTION_LETTERS,
    FUNCTIONS,
    MISTAKEN,
    SPELLINGS,
    canonical,
)

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿˣʸ"
_FRACTIONS = "½⅓⅔¼¾⅕⅙⅛⅒"
_LOOKALIKES = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∙•∗", "*"),
    **dict.fromkeys("÷∕⁄", "/"),
    **dict.fromkeys("\u200b\u2060\u2061\u2062\ufeff$", " "),
    **{"ˆ": "^", "∣": "|"},
}
_LETTERS = rf"[^\W\d_{_SUPERSCRIPTS}{_FRACTIONS}]+"
_INDEX = r"_?[0-9]{1,9}|_\{[0-9]{1,9}\}|\[[0-9]{1,9}\]"
_TOKEN = re.compile(
    rf"""(?P<skip>\s+|\\(?:left|right)\b|\b(?:np|numpy|math|torch|jnp)\.(?=[a-z]))
    |(?P<times>\\cdot|\\times|\.\*)
    |(?P<caret>\*\*|\.\^)
    |(?P<number>(?:[0-9]+(?:\.(?![*^])[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<superscript>[{_SUPERSCRIPTS}]+)
    |(?P<fraction>[{_FRACTIONS}])
    |\\?(?P<word>(?P<letters>{_LETTERS}(?:_{_LETTERS})*)(?P<index>(?<=log)1p|{_INDEX})?)
    |(?P<symbol>[-+*/^()\[\]{{}}|,=√])""",
    re.VERBOSE,
)
_HEADER = re.compile(rf"\s*(?P<name>{_LETTERS}\d*)\s*(?:\((?P<arguments>[^()=]*)\))?\s*:?=")


class Token(NamedTuple):
    kind: str
    """number, name, function, end, or the symbol itself."""
    text: str
    start: int
    end: int


def _plain(character: str) -> str:
    """One character for one, so that places in the text stay valid."""
    if character in _SUPERSCRIPTS or character in _FRACTIONS:
        return character  # NFKC would turn x² into x2.
    folded = unicodedata.normalize("NFKC", character)
    return _LOOKALIKES.get(character) or (folded if len(folded) == 1 else character)


class Lexer:
    def __init__(self, text: str, parameters: Collection[str]) -> None:
        self.text = text
        self._plain = "".join(map(_plain, text))
        self._named = set(parameters)
        self._body = 0
        self.title = ""
        self.declared: list[str] = []
        if header := _HEADER.match(self._plain):
            self._read_header(header)
        self._named.update(self.declared)
        alone = re.findall(rf"(?<![^\W\d_])({_LETTERS})", self._plain)
        self._letters = {*"xyz", *(word for word in alone if len(word) == 1), *self._named}
        self._words = sorted({*SPELLINGS, *self._named}, key=len, reverse=True)

    def _read_header(self, header: re.Match[str]) -> None:
        self._body, self.title = header.end(), self._name(header["name"])
        arguments = [word.strip() for word in re.split("[,;]", header["arguments"] or "")]
        self.declared = [self._name(word) for word in arguments if word]
        distinct = len(set(self.declared)) == len(self.declared)
        if not distinct or not all(name.isidentifier() for name in self.declared):
            raise self._error("List each name once, as in f(x, y) =.", *header.span("arguments"))

    def _error(self, summary: str, start: int, end: int) -> FormulaError:
        return FormulaError(summary, self.text, start, end)

    def _name(self, word: str) -> str:
        name = canonical(word)
        capital = re.fullmatch(r"[XYZ]\d*|E", name) and name not in self._named
        return name.lower() if capital else name

    def __iter__(self) -> Iterator[Token]:
        place = self._body
        while place < len(self._plain):
            match = _TOKEN.match(self._plain, place)
            if match is None:
                raise self._error(f"Cannot read {self.text[place]!r}.", place, place + 1)
            yield from self._tokens(match)
            place = match.end()
        yield Token("end", "", place, place)

    def _tokens(self, match: re.Match[str]) -> Iterator[Token]:
        span, text = match.span(), match[0]
        if text in ("Σ", "Π"):
            raise self._error("Write the terms out, as in x1^2 + x2^2.", *span)
        if match["fraction"] and self._plain[span[0] - 1 : span[0]] in tuple("0123456789"):
            raise self._error("This has two readings. Write a decimal, or add *.", *span)
        if match["word"]:
            yield from self._word(match)
        elif match["number"]:
            yield Token("number", text, *span)
        elif match["superscript"] or match["fraction"]:
            spelled = unicodedata.normalize("NFKC", text)
            for token in Lexer(f"^({spelled})" if match["superscript"] else f"({spelled})", ()):
                if token.kind != "end":
                    yield Token(token.kind, token.text, *span)
        elif text == "√":
            yield Token("function", "sqrt", *span)
        elif not match["skip"]:
            symbol = "*" if match["times"] else "^" if match["caret"] else text
            yield Token(symbol, symbol, *span)

    def _word(self, match: re.Match[str]) -> Iterator[Token]:
        word, letters, index = match["word"], match["letters"], match["index"] or ""
        start, end = match.span("word")
        following = self._plain[end : end + 20].lstrip()[:1]
        if self._name(word) in self._named:
            yield Token("name", self._name(word), start, end)
            return
        self._check_inverse(word, start)
        if (function := SPELLINGS.get(word.lower().replace("_", ""))) in FUNCTIONS:
            yield Token("function", str(function), start, end)
            return
        pieces = [letters] if "_" in letters else self._split(letters)
        called, raised = following in ("(", "{"), following in ("^", *_SUPERSCRIPTS)
        applied = called or (following.isalnum() and not raised)
        if (called and self._name(word) in FUNCTION_LETTERS) or (
            len(word) > 1
            and word.lower() in MISTAKEN
            and (applied or word.lower() in ("nan", "inf"))
        ):
            raise self._unknown(word, start)
        if not self._is_product(pieces, called, raised):
            if applied or get_close_matches(letters.lower(), FUNCTIONS, cutoff=0.8):
                raise self._unknown(word, start)
            pieces = [letters]
        for number, piece in enumerate(pieces, 1):
            stop, last = start + len(piece), number == len(pieces)
            if not self._is_function(piece):
                yield Token("name", self._name(piece + index * last), start, end if last else stop)
            elif last and (piece + index).lower() in FUNCTIONS:
                yield Token("function", (piece + index).lower(), start, end)
            else:
                yield Token("function", SPELLINGS[piece.lower()], start, stop)
                if last and index:
                    if not index.isdigit() or self._plain[end : end + 1] == ".":
                        raise self._error(f"Write {piece}(…), with brackets.", start, end)
                    yield Token("number", index, stop, end)
            start = stop

    def _unknown(self, word: str, start: int) -> FormulaError:
        meant = MISTAKEN.get(word.lower())
        hint = (
            suggestion(word, FUNCTIONS) if meant is None else meant and f" Did you mean {meant!r}?"
        )
        hint = hint or f" The functions are {', '.join(sorted(FUNCTIONS))}."
        summary = f"Unknown word {word!r:.40}.{hint} For a product, write *."
        return self._error(summary, start, start + len(word))

    def _check_inverse(self, word: str, start: int) -> None:
        """`acos x` may be a·cos x, if a is set but unused, or `bsin x` stands beside it."""
        name = word[1:4]
        inverse = word[0] == "a" and name in ("sin", "cos", "tan")
        is_factor = "a" in self._named and not re.search(r"\ba\b", self._plain)
        if inverse and (is_factor or re.search(r"\bb(sin|cos)", self._plain)):
            summary = f"This has two readings. Write a*{name} or arc{name}."
            raise self._error(summary, start, start + 4)

    def _is_function(self, piece: str) -> bool:
        return piece not in self._named and SPELLINGS.get(piece.lower()) in FUNCTIONS

    def _split(self, letters: str) -> list[str]:
        """The longest known word at each place, or else one letter."""
        pieces, place = [], 0
        while place < len(letters):
            fits = (
                w for w in self._words if w in (s := letters[place : place + len(w)], s.lower())
            )
            size = len(next(fits, "?"))
            pieces.append(letters[place : place + size])
            place += size
        return pieces

    def _is_product(self, pieces: list[str], called: bool, raised: bool) -> bool:
        """Whether `xy` or `sinx` is several words, as against one name such as `weight`."""
        if len(pieces) == 1:
            return len(pieces[0]) == 1 or "_" not in pieces[0] or not called
        factors = pieces[:-1] if raised and pieces[-1] == "e" else pieces
        strange = [
            piece
            for piece in factors
            if len(piece) == 1
            and piece.isascii()
            and (piece == "e" or self._name(piece) not in self._letters)
        ]
        if self._is_function(pieces[-1]) and len(pieces) == 2 and len(pieces[-1]) > 2:
            return pieces[0] not in "aA" or not strange
        if called or any(map(self._is_function, pieces)):
            return not strange
        word = "".join(pieces)
        return len(word) == 2 or len(strange) <= 1 or word in "abcd" or word in "uvwxyz"
