"""Reading CSV and TSV, with NumPy and the standard library alone."""

import codecs
import csv
import warnings
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ravine.objectives.table import cells, limits, numerals
from ravine.objectives.table.header import HEAD_ROWS, Row, find_header, names_column
from ravine.objectives.table.sheet import Sheet, from_rows, pack

_BLOCK = 1 << 20
_SAMPLE_ROWS = 1_000
_SWAP = bytes.maketrans(b",.", b".,")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_text(path: Path, name: str, target: str | None) -> Sheet:
    lines, encoding = _survey(path, name)
    with path.open(encoding=encoding, errors="backslashreplace") as file:
        scores = {each: _score(file, each, target) for each in "\t;|, "}
        best, spaces = scores[separator := max("\t;|,", key=scores.__getitem__)], scores[" "]
        if spaces[0] and (not best[0] or (spaces[2] >= best[2] and spaces[3] > best[3])):
            separator = " "
        if not (sample := list(islice(_rows(file, separator, name), _SAMPLE_ROWS))):
            raise ValueError(f"{name} is empty.")
        limits.check_size(lines - 1, max(len(row) for _, row in sample[:HEAD_ROWS]), name)
        if len(sample) < _SAMPLE_ROWS:
            return from_rows(name, iter(sample), target, separator)
        # Older NumPy only warns as it cuts 1.050 to a whole number.
        with suppress(ValueError, Warning), warnings.catch_warnings(action="error"):
            return _in_bulk(file, from_rows(name, iter(sample), target, separator))
        return from_rows(name, _rows(file, separator, name), target, separator)


def _survey(path: Path, name: str) -> tuple[int, str]:
    """The file's line count and encoding, without holding the file in memory."""
    lines, sample = 0, b""
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            lines += block.count(b"\n")
            if not sample and (not block.isascii() or b"\0" in block):
                sample = block
    with suppress(UnicodeError):  # A whole block may end inside a letter.
        if "\0" not in codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _BLOCK):
            return lines, "utf-8-sig"
    import chardet

    encoding = chardet.detect(sample, max_bytes=_BLOCK, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text.")
    return lines, encoding


def _lines(file: TextIO, separator: str) -> Iterator[str]:
    file.seek(0)
    return (" ".join(s.lstrip("#").split()) + "\n" for s in file) if separator == " " else file


def _rows(file: TextIO, separator: str, name: str) -> Iterator[Row]:
    # The added empty line comes back as an empty row, unless an open quote swallows it.
    lines, start, line = chain(_lines(file, separator), ["\n"]), 1, 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            start, line = line, reader.line_num + 1
            if line > start + 1:  # Is its second line a row, with numbers in the same places?
                parts = (part.split(separator) for part in separator.join(row).split("\n")[:2])
                first, second = ([cells.is_amount(c.strip()) for c in part] for part in parts)
                if first == second and any(first):
                    break
            if any(map(str.strip, row)):
                yield start, row
    except csv.Error:
        raise ValueError(f"Line {line:,} of {name} has an open quote or a huge cell.") from None
    if row:
        raise ValueError(f"A quote on line {start:,} of {name} is left open. Close or remove it.")


def _score(file: TextIO, separator: str, target: str | None) -> tuple[float, ...]:
    """How much like a table the first rows look. `1,5;2,5` splits evenly in two ways."""
    head, first = list[Row](), islice(_rows(file, separator, ""), HEAD_ROWS)
    with suppress(ValueError):  # If this is the right separator, reading reports the fault.
        head += ((n, row[: limits.MAX_COLUMNS]) for n, row in first)
    if not head:
        return (0,) * 5
    rows = [row for _, row in head[find_header(head, target) :]]
    width, middle = len(rows[0]), rows[len(rows) // 2]
    amounts = len(cells.sizes(map(str.strip, middle))) / len(middle)
    named = names_column(rows[0], target) and not cells.is_amount(target or "")
    return width > 1, named, sum(len(row) == width for row in rows), amounts, width


def _in_bulk(file: TextIO, start: Sheet) -> Sheet:
    """The whole of a table that begins with `start`, several times as fast as row by row.
    A ValueError if any line is not a plain row."""
    line, separator = int(start.row_numbers[0]), start.separator or ","
    heads = {name: bytes(text) for name, text in start.columns.items()}
    swapped = (numerals.plain_type(text.translate(_SWAP)) for text in heads.values())
    swap = _SWAP if separator != "," and float in swapped else None  # NumPy reads only points.
    kinds = {name: numerals.plain_type(text.translate(swap)) for name, text in heads.items()}
    if all(kind is object or cells.is_amount(name) for name, kind in kinds.items()):
        raise ValueError("A second header would pass for a row.")
    split = partial(np.loadtxt, delimiter=separator, comments=None, quotechar='"')
    cell = f"{separator}{{}}{separator}".format
    source = enumerate(islice(_lines(file, separator), line - 1, None), line)
    filled = (each for each in source if each[1].lstrip(separator + " \n"))
    stores, numbers = {name: bytearray() for name in kinds}, array("q")
    while block := dict(islice(filled, _BLOCK // 8 // len(kinds) + 100)):
        lines = [*block.values(), next(iter(block.values()))]  # An open quote swallows the last.
        lines = [each.translate(swap) for each in lines] if swap else lines
        try:
            rows: Any = split(lines, list(kinds.items()))
        except ValueError:  # Perhaps for gaps, so spell them as a NaN that nobody writes.
            padded = "\n".join(cell(line.rstrip("\n")) for line in lines)
            for gap, nan in 2 * [("", "-nAn"), ("NA", "+nAn")]:  # Neighbours share a separator.
                padded = padded.replace(cell(gap), cell(nan))
            types = [(name, float if kind is float else object) for name, kind in kinds.items()]
            rows = split([each[1:-1] for each in padded.split("\n")], types)
        numbers.extend(block)
        for name, kind in kinds.items():
            values = rows.reshape(len(lines))[name][:-1]
            text = pack(values.tolist()).translate(swap) if values.dtype == object else b""
            text = text.replace(b"-nAn", b"").replace(b"+nAn", b"NA")
            if b'\n "' in b"\n" + text or (kind is np.int64 and (b"." in text or b"," in text)):
                raise ValueError("This needs a closer look.")
            if kind is not object:
                text = (numerals.floats(text, ["", "NA"]) if text else values * 1.0).tobytes()
            stores[name] += text
    columns = {n: s if kinds[n] is object else np.frombuffer(s) for n, s in stores.items()}
    marks = {"," if swap else "." for kind in kinds.values() if kind is float}
    return replace(start, columns=columns, row_numbers=np.array(numbers), marks=marks)
