"""What a column holds: numbers, yes and no, or labels. A few stray cells do not change its kind."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.table import cells, regular
from ravine.objectives.table.cells import Number, quote
from ravine.objectives.table.sheet import Floats, RawColumn, Sheet, listing, unpack

Mask = NDArray[np.bool_]

STRAY_SHARE = 0.05
_EVIDENCE_BYTES = 2_000
FEW_NUMBERS = 12
_GROUP_MARK = {".": ",", ",": "."}
_COMMA_BEFORE_THREE_DIGITS = re.compile(rb"\b\d{1,3},\d{3}\b")
_SETTLING_COMMA = re.compile(rb",(?!\d{3}\b)|\b0,|\d{4},|,\d{3}[.,]|\.\d{3},")


@dataclass
class Column:
    name: str
    values: Floats
    """Numbers, or positions in `levels`. Not finite where the cell has no usable value."""
    levels: tuple[str, ...] = ()
    yes_no: bool = False
    strays: list[str] = field(default_factory=list)
    """Cells such as `***` or `about 12` that were taken as missing."""
    notes: list[str] = field(default_factory=list)

    @property
    def present(self) -> Mask:
        return np.isfinite(self.values)


@dataclass(frozen=True)
class Style:
    """How a table writes numbers, for cells such as `1,200` that cannot say so themselves."""

    mark: str | None
    lone_point_is_decimal: bool

    @classmethod
    def of(cls, sheet: Sheet, decimal: str | None) -> "Style":
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r:.60}.")
        marks = {decimal} if decimal else set().union(*map(_shown_marks, sheet.columns.values()))
        if not marks and sheet.separator == ",":
            marks = {"."}
        mark = next(iter(marks)) if len(marks) == 1 else None
        return cls(mark, mark == "." or (not marks and sheet.separator != ";"))


def interpret(
    name: str, raw: RawColumn, style: Style, rows: Mask | None = None, categorical: bool = False
) -> Column:
    """Read a column, judging its kind by the given rows alone."""
    if not isinstance(raw, bytearray):
        return Column(name, raw)
    quick = None if categorical else _regular_numbers(name, bytes(raw), style)
    column = quick or _cell_by_cell(name, raw, style, rows, categorical)
    comma = _COMMA_BEFORE_THREE_DIGITS.search(raw) if style.mark == "," else None
    if comma and not column.levels and not _SETTLING_COMMA.search(raw):
        column.notes.append(
            f"In {quote(name)}, the comma of {quote(comma[0].decode())} was read as a decimal "
            "comma, like the table's others. If it marks thousands, give --decimal ."
        )
    return column


def _cell_by_cell(
    name: str, raw: bytearray, style: Style, rows: Mask | None, categorical: bool
) -> Column:
    seen: dict[str, int] = {}
    codes = np.array([seen.setdefault(cell, len(seen)) for cell in unpack(raw)])
    labels = [cells.clean(cell) for cell in seen]
    counts: Counter[str] = Counter()
    tally = np.bincount(codes if rows is None else codes[rows], minlength=len(labels))
    for label, times in zip(labels, tally.tolist(), strict=True):
        if times and label:
            counts[label] += times
    gaps = [label for label in counts if cells.is_missing(label)]
    fillers = [label for label in counts if cells.is_filler(label)]
    if len(gaps + fillers) == len(counts):
        fillers = []  # With nothing else in the column, `+` and `-` are its labels.
    for label in gaps + fillers:
        del counts[label]

    column = Column(name, np.empty(0), strays=gaps + fillers)
    numbers = _in_one_unit(counts)
    if categorical:
        value_of = _as_labels(column, counts)
    elif _is_numeric(numbers, counts):
        value_of = _as_numbers(column, numbers, counts, style)
        column.strays += [label for label in counts if label not in numbers]
    else:
        value_of = _as_labels(column, counts)
        if not column.yes_no and (amount := next(filter(cells.is_amount, counts), None)):
            other = next(label for label in counts if (label in numbers) != (amount in numbers))
            column.notes.append(
                f"{quote(name)} mixes numbers such as {quote(amount)} with text such as "
                f"{quote(other)}, so it was read as categories."
            )
    column.values = np.array([value_of.get(label, np.nan) for label in labels])[codes]
    return column


def _shown_marks(raw: RawColumn) -> set[str]:
    if not isinstance(raw, bytearray):
        return set()
    head = [cells.clean(cell) for cell in unpack(raw[:_EVIDENCE_BYTES])]
    counts = Counter(cell for cell in head if not (cells.is_missing(cell) or cells.is_filler(cell)))
    numbers = _in_one_unit(counts)
    return _proven_marks(numbers, counts) if _is_numeric(numbers, counts) else set()


def _proven_marks(numbers: dict[str, Number], counts: Counter[str]) -> set[str]:
    """One slip such as `12,50` among hundreds of cells like `132,500` proves nothing."""
    unclear = sum(counts[label] for label, number in numbers.items() if number.ambiguous)
    shown: Counter[str] = Counter()
    for label, number in numbers.items():
        if number.mark:
            grouped = _GROUP_MARK[number.mark] in label  # `1,250,000` is no slip.
            shown[number.mark] += counts[label] + unclear * grouped
    return {mark for mark, weight in shown.items() if weight >= STRAY_SHARE * unclear}


def _regular_numbers(name: str, text: bytes, style: Style) -> Column | None:
    """The column that reading it cell by cell would give, if that is plain at a glance."""
    points_are_safe = style.lone_point_is_decimal or b"." not in text
    if points_are_safe and (values := regular.bare_numbers(text)) is not None:
        return Column(name, values)
    settled = style.mark or (points_are_safe and b"," not in text)
    found = regular.formatted_numbers(text, style.mark or ".") if settled else None
    if not found or len(np.unique(found.values[:100_000])) <= FEW_NUMBERS + 1:
        return None
    words = sum(times for label, times in found.odd.items() if not cells.is_missing(label))
    if words > STRAY_SHARE * np.isfinite(found.values).sum():
        return None
    return Column(
        name,
        found.values,
        strays=[label for label in found.odd if label],
        notes=_notes(name, found.currency, found.grouped, style.mark),
    )


def _notes(name: str, unit: str, grouped: bool, mark: str | None) -> list[str]:
    how = [f"in {quote(unit)}"] * bool(unit)
    how += [f"with {'points' if mark == ',' else 'commas'} between thousands"] * grouped
    return [f"{quote(name)} was read as numbers {', '.join(how)}."] if how else []


def _in_one_unit(counts: Counter[str]) -> dict[str, Number]:
    """The cells that are numbers in the column's usual unit. A currency sign may be left off."""
    numbers = {label: n for label in counts if (n := cells.number(label))}
    units: Counter[str] = Counter()
    for label, number in numbers.items():
        units[number.unit] += counts[label]
    ranked = [unit for unit, _ in units.most_common()]
    allowed = set(ranked[:1])
    money = [unit for unit in ranked if unit.lower() in cells.CURRENCIES][:1]
    if allowed <= {"", *money}:
        allowed = {"", *money}
    return {label: number for label, number in numbers.items() if number.unit in allowed}


def _is_numeric(numbers: dict[str, Number], counts: Counter[str]) -> bool:
    words = [label for label in counts if label not in numbers]
    if not words:
        return True
    if {cells.fold(label) for label in counts} <= cells.YES | cells.NO:
        return False
    in_words, total = sum(counts[word] for word in words), counts.total()
    few_strays = in_words <= max(2, STRAY_SHARE * total) and 2 * in_words < total
    # Many different numbers are measurements, however often a word such as `unknown` fills in.
    measured = len(numbers) > FEW_NUMBERS and len(words) <= 5
    return (few_strays and len(numbers) > 1) or measured


def _as_numbers(
    column: Column, numbers: dict[str, Number], counts: Counter[str], style: Style
) -> dict[str, float]:
    shown = _proven_marks(numbers, counts)
    mark = shown.pop() if len(shown) == 1 else style.mark
    if unclear := [label for label, number in numbers.items() if number.ambiguous]:
        if mark is None and style.lone_point_is_decimal and not any("," in u for u in unclear):
            mark = "."
        readings = numbers[unclear[0]].readings
        if mark is None:
            raise ValueError(
                f"In column {quote(column.name)}, {quote(unclear[0])} could be {readings['.']:g} "
                f"or {readings[',']:g}, and no other cell settles it. Say which sign marks "
                "decimals: --decimal . or --decimal , (decimal= in Python)."
            )
    unit = next((number.unit for number in numbers.values() if number.unit), "")
    group = _GROUP_MARK[mark or "."]
    grouped = any(group in label and (mark or "") in n.readings for label, n in numbers.items())
    column.notes += _notes(column.name, unit, grouped, mark)
    return {label: number.readings[number.mark or mark or "."] for label, number in numbers.items()}


def _as_labels(column: Column, counts: Counter[str]) -> dict[str, float]:
    keys = {label: cells.fold(label) for label in counts}
    folded = set(keys.values())
    if folded & cells.YES and folded & cells.NO:
        answers = dict.fromkeys(cells.YES, "yes") | dict.fromkeys(cells.NO, "no")
        if not folded <= answers.keys():  # Beside other labels, `N` and `F` may mean anything.
            answers = {"true": "yes", "false": "no"}
            answers |= {word[0]: word for word in folded & {"yes", "no"}}
        keys = {label: answers.get(key, key) for label, key in keys.items()}
    spellings: dict[str, list[str]] = {}
    for label, _ in counts.most_common():
        spellings.setdefault(keys[label], []).append(label)
    order = {key: float(position) for position, key in enumerate(sorted(spellings))}
    column.yes_no = list(order) == ["no", "yes"]
    column.levels = tuple(order if column.yes_no else (spellings[key][0] for key in order))
    merged = next((group for group in spellings.values() if len(group) > 1), None)
    if merged and not column.yes_no:
        column.notes.append(
            f"In {quote(column.name)}, spellings such as {listing(merged)} count as one category."
        )
    return {label: order[key] for label, key in keys.items()}
