"""What a column holds: numbers, yes and no, or labels. A few stray cells do not change its kind."""

from collections import Counter
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ravine.objectives.objective import Floats, Mask
from ravine.objectives.table import cells, numerals
from ravine.objectives.table.numerals import STRAY_SHARE, Numbers, Style
from ravine.objectives.table.sheet import RawColumn, pack
from ravine.wording import listing, quote

FEW_NUMBERS, _TOO_MANY = 12, 5_000
# North America, sodium, infantry and two first names.
_MAY_BE_LABELS = {"NA", "Na", "INF", "Inf", "Nan", "Nat", "NAT"}
_NO_VALUE = {"unknown", "missing", "tbd", "not available", "not known"}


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


def interpret(
    name: str, raw: RawColumn, style: Style, missing: Set[str], rows: Mask | None, labels: bool
) -> Column:
    """Read a column, as `labels` or as it looks in a feature's `rows`. A target has no rows, and
    leans to numbers or two labels. `missing` holds the user's own values for a gap."""
    if not isinstance(raw, bytearray):
        column = Column(name, raw)
    elif labels or not (column := _by_forms(name, bytes(raw), style)).values.size:
        column = _cell_by_cell(name, bytes(raw), style, missing, rows, labels)
    for code in () if column.levels else sorted(missing):
        readings = [*found.readings.values()] if (found := cells.number(code)) else []
        if (lost := np.isin(column.values, readings)).any():
            column.values = np.where(lost, np.nan, column.values)
            column.strays.append(code)
    return column


def _by_forms(name: str, text: bytes, style: Style) -> Column:
    """What reading cell by cell would give, with no Python work for a cell. Empty in any doubt."""
    numbers = numerals.in_one_unit(counts := numerals.forms(text))
    lost = (odd := counts - Counter({label: counts[label] for label in numbers})).total()
    column = Column(name, np.empty(0), strays=[c for c in map(cells.clean, odd) if c])
    words = [c for c in column.strays if c == "+" or not cells.is_gap(c)]
    few = len(odd) <= 5 or lost <= min(50, STRAY_SHARE * counts.total())
    if numbers and few and not any(cells.number(cells.BOUND.sub("", c)) for c in words):
        with suppress(ValueError):
            value_of, mark, unit = _as_numbers(column, numbers, counts, style)
            if numerals.floats(pack([*numbers]), [], mark, unit).tolist() == [*value_of.values()]:
                values = numerals.floats(text, odd, mark, unit)
                varied = not words or len(np.unique(values[:9999])) > FEW_NUMBERS + 1
                column.values = values if varied and np.isnan(values).sum() == lost else values[:0]
    return column


def _cell_by_cell(
    name: str, text: bytes, style: Style, missing: Set[str], rows: Mask | None, categorical: bool
) -> Column:
    seen = dict(zip(dict.fromkeys(each := text.split(b"\n")[:-1]), count()))
    codes = np.fromiter(map(seen.__getitem__, each), np.intp, len(each))
    if len(seen) > _TOO_MANY:  # Names or times, which are left out unread.
        names = [cell.decode() for cell in seen]
        sample = [c for k in codes[:: len(codes) // 999] if not cells.is_gap(c := names[k])]
        if 2 * len(cells.sizes(map(cells.clean, sample))) < len(sample):
            return Column(name, np.where(codes == seen.get(b"", -1), np.nan, codes), tuple(names))
    labels, every = [cells.clean(cell.decode()) for cell in seen], Counter[str]()
    tally = np.bincount(codes if rows is None else codes[rows], minlength=len(labels))
    for label, times in zip(labels, tally.tolist(), strict=True):
        every[label] += times * bool(label)
    named = {cells.fold(code) for code in missing}
    counts = Counter({c: n for c, n in every.items() if n and cells.fold(c) not in named})
    counts -= (gaps := Counter({c: n for c, n in counts.items() if cells.is_gap(c)}))
    if not counts or "+" in gaps:  # Then marks such as `-` and `**` are the labels.
        counts += Counter({c: n for c, n in gaps.items() if not cells.MISSING.fullmatch(c)})

    column, numbers = Column(name, np.empty(0)), numerals.in_one_unit(counts)
    bare = {c: cells.BOUND.sub("", c) for c in counts if c not in numbers}  # `5+` and `<0.01`
    bounds = {c: number for c in bare if bare[c] != c and (number := cells.number(bare[c]))}
    answers = {cells.fold(label) for label in counts} <= cells.YES | cells.NO
    plain = len(numbers) == len(counts)
    if not categorical and (plain or (not answers and _is_numeric(numbers, bounds, counts, rows))):
        value_of = _as_numbers(column, numbers | bounds, counts, style)[0]
        note = f"In {quote(name)}, a bound such as {listing(bounds)} was read as its number."
        column.notes += [note] * bool(bounds)
    else:
        # `NA` is a label beside codes such as `EU`, and where a feature has too many for strays.
        capitals = all(label.isupper() and 1 < len(label) < 6 for label in counts)
        few = max(2, STRAY_SHARE * every.total()) if rows is not None else every.total()
        for label in () if answers else _MAY_BE_LABELS & gaps.keys():
            if capitals or label.istitle() or few < gaps[label] < every.total() / 2:
                counts[label], advice = gaps[label], f"If it is a gap, give --missing {label}."
                column.notes.append(f"In {quote(name)}, {label!r} is a category. {advice}")
        value_of = _as_labels(column, counts)
        if not (plain or column.yes_no) and (amount := next(filter(cells.is_amount, counts), "")):
            other = next(label for label in counts if (label in numbers) != (amount in numbers))
            mixed = f"mixes numbers such as {quote(amount)} with text such as {quote(other)}"
            column.notes.append(f"{quote(name)} {mixed}, so it was read as categories.")
    column.strays = [label for label in +every if label not in value_of]
    column.values = np.array([value_of.get(label, np.nan) for label in labels])[codes]
    return column


def _is_numeric(numbers: Numbers, bounds: Numbers, counts: Counter[str], rows: Mask | None) -> bool:
    words = [label for label in counts if label not in numbers]
    in_words, total = sum(counts[w] for w in words if w not in bounds), counts.total()
    few_strays = in_words <= max(2, STRAY_SHARE * total) and 2 * in_words < total
    if len(numbers) > FEW_NUMBERS:  # These are measurements, however often a word fills in.
        return few_strays or len(words) <= 5
    # Beside a feature's few numbers, `5+` and a recurring `studio` are values like them.
    values = bounds or any(counts[w] > 2 and cells.fold(w) not in _NO_VALUE for w in words)
    return few_strays and len(numbers) > 1 and (rows is None or not values)


def _as_numbers(
    column: Column, numbers: Numbers, counts: Counter[str], style: Style
) -> tuple[dict[str, float], str, str]:
    """Each cell's value, the decimal mark and the unit."""
    mark, column.notes = style.mark(column.name, numbers, counts)
    unit = next((number.unit for number in numbers.values() if number.unit), "")
    how = [f"in {quote(unit)}"] * bool(unit)
    if any(numerals.GROUP_MARK[mark] in c and mark in n.readings for c, n in numbers.items()):
        how.append(f"with {'points' if mark == ',' else 'commas'} between thousands")
    column.notes += [f"{quote(column.name)} was read as numbers {', '.join(how)}."] * bool(how)
    return {label: n.readings[n.mark or mark] for label, n in numbers.items()}, mark, unit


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
    column.levels = tuple(spellings[key][0] for key in order)
    for merged in [each for each in spellings.values() if each[1:] and not column.yes_no][:1]:
        alike = f"spellings such as {listing(merged)} count as one category"
        column.notes.append(f"In {quote(column.name)}, {alike}.")
    return {label: order[key] for label, key in keys.items()}
