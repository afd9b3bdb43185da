"""The fast path for a column whose numbers are all written alike: no Python object for a cell."""

import io
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from ravine.objectives.table import cells
from ravine.objectives.table.sheet import Floats

_MOST_ODD_CELLS = 1_000
_CURRENCY = re.compile("[$]|£|€".encode())


class Regular(NamedTuple):
    values: Floats
    odd: Counter[str]
    """The cells that are not numbers, and so NaN in `values`."""
    currency: str
    grouped: bool


def bare_numbers(text: bytes) -> Floats | None:
    """None unless every line is a number as Python writes it."""
    if text.isspace():
        return None
    try:
        values = np.loadtxt(io.BytesIO(text), comments=None, delimiter="\0", ndmin=1)
    except ValueError:
        return None
    return values if values.shape == (text.count(b"\n"),) else None


def formatted_numbers(text: bytes, mark: str) -> Regular | None:
    """Numbers with this decimal mark, thousands and one currency sign, among gaps and words.
    None if any cell is a number of another form."""
    point, group = (b".", b",") if mark == "." else (b",", b".")
    currency = found[0] if (found := _CURRENCY.match(text)) else b""
    irregular = re.compile(
        rb"^(?! *-?(?:%b)?(?:[1-9]\d{0,2}(?:[%b]\d{3})+|\d++)(?:[%b]\d*+)?(?:[eE][-+]?\d+)? *$).*\n"
        % (re.escape(currency), group, point),
        re.MULTILINE,
    )
    lines: Counter[bytes] = Counter()
    for match in irregular.finditer(text):
        lines[match[0]] += 1
        if len(lines) > _MOST_ODD_CELLS:
            return None
    odd: Counter[str] = Counter()
    for line, times in lines.items():
        odd[cells.clean(line.decode())] += times
    if any(map(cells.number, odd)):
        return None
    text = irregular.sub(b"nan\n", text) if odd else text
    values = bare_numbers(text.translate(bytes.maketrans(point, b"."), group + currency))
    return None if values is None else Regular(values, odd, currency.decode(), group in text)
