"""What one cell says: nothing, a number as people type it, yes or no, a date, or a label."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

CURRENCIES = {*"$€£¥₹₩₽₺₪", "us$", "r$", "usd", "eur", "gbp", "chf"}
YES = {"yes", "y", "true", "t", "1", "1.0", "ja", "wahr", "oui", "vrai"}
NO = {"no", "n", "false", "f", "0", "0.0", "nein", "falsch", "non", "faux"}

_MARKS = r"\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
_INVISIBLE = re.compile(rf"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x9f{_MARKS}]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
MISSING = re.compile(
    r"|n\.?/?a\.?|<na>|\\n|nan|nat|null|[-+]?inf(inity)?|#(n/a|nv|[\w/]+[!?])", re.IGNORECASE
)
_CURRENCY = "|".join(map(re.escape, sorted(CURRENCIES)))
_NUMBER = re.compile(
    rf"(?i)(?P<sign>[-+−–]?) ?(?P<currency>{_CURRENCY})? ?(?P<late_sign>[-−–]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<exponent>e[-+]?\d+)?"
    rf" ?(?P<unit>{_CURRENCY}|%|°?[^\W\d_]+(?:[ /.][^\W\d_]+)?[23.]?|°)?"
)
# Accounts write zero as `$ -`, and a debt as `$ (300)` or `300.00-`. A bare `2-` may be a grade.
_NIL = re.compile(rf"(?P<before>{_CURRENCY}) ?[-–]+|[-–]+ ?(?P<after>{_CURRENCY})", re.IGNORECASE)
_OWED = re.compile(rf"({_CURRENCY})? ?\((.*)\)|(.*[.,]\d+)-", re.IGNORECASE)
# Groups of two are India's lakhs and crores.
_GROUPED = r"(?:\d*|(?!0)\d{{1,3}}(?:[{0}'’ ]\d{{2,3}})*[{0}'’ ]\d{{3}})(?:[{1}]\d*)?"
_DIGITS = {".": re.compile(_GROUPED.format(",", ".")), ",": re.compile(_GROUPED.format(".", ","))}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}})([T ]\d.*)?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m|[-+][\d:]+)?"
)
BOUND = re.compile(
    r"(?i)^([<>≤≥]=?|over|under|(more|less) than) ?|(?<=\d) ?\+(?! ?\d)| (or|and) (more|less|over)$"
)


class Number(NamedTuple):
    readings: dict[str, float]
    """The value under each decimal mark that the digits allow: `1,200` has two, `1,25` one."""
    unit: str

    @property
    def ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1

    @property
    def mark(self) -> str | None:
        """The decimal mark that this cell proves, if any."""
        return next(iter(self.readings)) if len(self.readings) == 1 else None


def clean(cell: str) -> str:
    """The cell as it looks: single spaces, composed accents, no control characters."""
    cell = " ".join(_INVISIBLE.sub("", cell).split())
    # Not NFKC, which would turn 120¹ into 1201.
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_FULL_WIDTH)


def fold(label: str) -> str:
    """What spellings of one label share: `Gas`, `GAS` and `gas.` are all `gas`."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".") or label


def is_gap(cell: str) -> bool:
    """Nothing, a word such as `NA`, or marks such as `***`, `?` and `-`."""
    marks = cell in ("–", "—", "…") or (cell.isascii() and not any(map(str.isalnum, cell)))
    return bool(MISSING.fullmatch(cell)) or (marks and not _NIL.fullmatch(cell))


def number(cell: str) -> Number | None:
    """Read a cleaned cell such as `-1.5e3`, `$1,200`, `1 234,5 €`, `(300)` or `12 kg`."""
    if nil := _NIL.fullmatch(cell):
        return Number({".": 0.0, ",": 0.0}, nil["before"] or nil["after"])
    owed = (short := len(cell) < 60) and _OWED.fullmatch(cell)
    match = short and _NUMBER.fullmatch("".join(owed.groups("")) if owed else cell)
    if not match:
        return None
    sign = -1 if owed or match["late_sign"] or match["sign"] not in ("", "+") else 1
    digits, exponent = match["digits"], match["exponent"] or ""
    marks = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)]
    bare = {mark: re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") for mark in marks}
    readings = {mark: sign * float(text + exponent) for mark, text in bare.items()}
    currency, unit = match["currency"] or "", match["unit"] or ""
    # Nobody prices in thousandths of a dollar with a comma, so `$1,200` has one reading.
    if currency in ("$", "£") and "," in digits and "." in readings:
        readings = {".": readings["."]}
    return Number(readings, currency + unit) if readings else None


def is_amount(cell: str) -> bool:
    """A number that is bare, money or a percentage. `1st` and `2B` may well be labels."""
    return (found := number(cell)) is not None and found.unit.lower() in ("", "%", *CURRENCIES)


def sizes(row: Iterable[str]) -> list[float]:
    """The numbers among these cells, at their largest reading."""
    return [max(found.readings.values()) for cell in row if (found := number(cell))]


def as_text(value: object) -> str:
    """A workbook's or a frame's cell as text that reads back to the same value."""
    text = "" if value is None else str(value)
    return text + "0" if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", text) else text
