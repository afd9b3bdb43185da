"""Reading CSV, TSV, Parquet and xlsx files and data frames into a Sheet."""

import csv
import glob
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np

from ravine.objectives.table import cells, limits
from ravine.objectives.table.sheet import (
    HEAD_ROWS,
    Row,
    Sheet,
    find_header,
    from_rows,
    listing,
    names_column,
    pack,
    unique_names,
)

_BLOCK = 1 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_FORMATS = "Ravine reads CSV, TSV, Parquet and xlsx."


@dataclass(frozen=True)
class Upload:
    """A file held in memory. Its name is only a label."""

    name: str
    data: bytes = field(repr=False)


def read(source: object, target: str | None = None, sheet: str | None = None) -> Sheet:
    """Read a path, an Upload, a data frame or a dict of columns. The target marks the header."""
    if isinstance(source, Sheet):
        return source
    if isinstance(source, Upload):
        with TemporaryDirectory() as folder:
            path = Path(folder, "upload")
            path.write_bytes(source.data)
            return _read_file(path, cells.clean(source.name), target, sheet)
    if not isinstance(source, str | os.PathLike):
        return _read_frame(source)
    path = Path(source).expanduser()
    if path.is_fifo():  # A pipe can be read only once.
        with path.open("rb") as pipe:
            return read(Upload(path.name, pipe.read(limits.MAX_FILE_BYTES + 1)), target, sheet)
    return _read_file(path, cells.clean(path.name), target, sheet)


def _read_file(path: Path, name: str, target: str | None, sheet: str | None) -> Sheet:
    with path.open("rb") as file:
        magic = file.read(4)
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise ValueError(f"{name} is over the limit of {limits.MAX_FILE_BYTES / 1e9:g} GB.")
    if magic == b"PK\x03\x04":
        return _read_workbook(path, name, target, sheet)
    if sheet is not None:
        raise ValueError(f"{name} is not an xlsx workbook, so it has no sheets.")
    if magic == b"PAR1":
        return _read_parquet(path, name)
    if magic.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"\x89")) or not path.is_file():
        raise ValueError(f"{name} is in another format, compressed or encrypted. {_FORMATS}")
    return _read_text(path, name, target)


def _read_text(path: Path, name: str, target: str | None) -> Sheet:
    lines, encoding = _survey(path, name)
    with path.open(encoding=encoding, errors="backslashreplace") as file:
        # `1,5;2,5` splits as evenly at commas as at semicolons: only the header tells them apart.
        separator = max("\t;|,", key=lambda each: _header_score(file, each, name, target))
        head = list(islice(_csv_rows(file, separator, name), HEAD_ROWS))
        if not head:
            raise ValueError(f"{name} is empty.")
        limits.check_size(lines - 1, max(len(row) for _, row in head), name)
        return from_rows(name, _csv_rows(file, separator, name), target, separator)


def _survey(path: Path, name: str) -> tuple[int, str]:
    """The file's line count and encoding, without holding the file in memory."""
    import chardet

    lines, sample = 0, b""
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            lines += block.count(b"\n")
            if not sample and (not block.isascii() or b"\0" in block):
                sample = block
    encoding = chardet.detect(sample, max_bytes=_BLOCK, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. {_FORMATS}")
    return lines, encoding


def _csv_rows(file: TextIO, separator: str, name: str) -> Iterator[Row]:
    file.seek(0)
    # The added empty line comes back as an empty row, unless an open quote swallows it.
    reader = csv.reader(chain(file, ["\n"]), delimiter=separator, skipinitialspace=True)
    start = line = 1
    try:
        for row in reader:
            start, line = line, reader.line_num + 1
            if line > start + 1 and _holds_further_rows(row, separator):
                break
            if any(map(str.strip, row)):
                yield start, row
    except csv.Error:
        raise ValueError(f"Line {line:,} of {name} has an open quote or a huge cell.") from None
    if row:
        raise ValueError(
            f"A quote on line {start:,} of {name} is left open, which makes one cell of the rows "
            "below it. Close it or remove it."
        )


def _holds_further_rows(row: list[str], separator: str) -> bool:
    """Whether a row's second line has numbers and words in the same places as its first."""
    first, second = (
        [cells.is_amount(cell.strip()) for cell in line.split(separator)]
        for line in separator.join(row).split("\n")[:2]
    )
    return first == second and any(first)


def _header_score(file: TextIO, separator: str, name: str, target: str | None) -> tuple[int, ...]:
    head: list[Row] = []
    try:
        for row in islice(_csv_rows(file, separator, name), HEAD_ROWS):
            head.append((row[0], row[1][: limits.MAX_COLUMNS]))
    except ValueError:
        pass  # If this is the right separator, reading the file reports the fault.
    if not head:
        return ()
    at = find_header(head, target)
    header = head[at][1]
    fitting = sum(len(row) == len(header) for _, row in head[at:])
    return len(header) > 1, names_column(header, target), fitting, len(header)


def _read_workbook(path: Path, name: str, target: str | None, sheet: str | None) -> Sheet:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            if size <= limits.MAX_WORKBOOK_BYTES:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                return _read_worksheet(book.worksheets, name, target, sheet)
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise ValueError(f"{name} is damaged, or not an xlsx workbook. {_FORMATS}") from None
    raise ValueError(
        f"{name} unpacks to {size / 1e6:,.0f} MB, and the limit for xlsx is "
        f"{limits.MAX_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV."
    )


def _read_worksheet(pages: list[Any], name: str, target: str | None, sheet: str | None) -> Sheet:
    chosen = [p for p in pages if sheet is None or cells.fold(p.title) == cells.fold(sheet)]
    if not chosen:
        raise ValueError(
            f"{name} has no sheet {sheet!r:.60}. It has {listing(p.title for p in pages)}."
        )
    heads = [(p, head) for p in chosen if (head := list(islice(_worksheet_rows(p), HEAD_ROWS)))]
    if not heads:
        raise ValueError(f"{name} is empty.")

    def merit(head: list[Row]) -> tuple[bool, bool, int]:
        header = head[find_header(head, target)][1]
        return len(header) > 1, names_column(header, target), min(len(head), 10)

    page, _ = max(heads, key=lambda each: merit(each[1]))
    table = from_rows(name, _worksheet_rows(page), target, None)
    if len(heads) > 1:
        table.notes.insert(0, f"Read sheet {cells.quote(page.title)}, one of {len(heads)}.")
    return table


def _worksheet_rows(page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # Some programs record the wrong size.
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        row = [cells.as_text(value) for value in values]
        if any(map(str.strip, row)):
            yield number, row


def _read_parquet(path: Path, name: str) -> Sheet:
    import duckdb

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            table = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
            limits.check_size(*table.shape, name)

            def fetch(position: int, kind: object) -> Any:
                cast = "::DOUBLE" if str(kind).startswith("DECIMAL") else ""
                return table.project(f"#{position}{cast} AS x").fetchnumpy()["x"]

            columns = (fetch(*each) for each in enumerate(table.types, 1))
            return _from_columns(name, table.columns, columns, table.shape[0])
    except duckdb.Error:
        raise ValueError(f"{name} is a damaged Parquet file.") from None


def _read_frame(frame: Any) -> Sheet:
    if isinstance(frame, Mapping):
        names = list(frame)
        indexes = [column.index for column in frame.values() if hasattr(column, "iloc")]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("The columns have different indexes. Join them in a data frame.")
    else:
        names = list(
            getattr(frame, "column_names" if hasattr(frame, "num_rows") else "columns", [])
        )
    if not names:
        raise ValueError(
            "A table is a path, a data frame or a dict of columns, with at least one column. "
            f"This is {type(frame).__name__!r}."
        )
    if len(set(names)) < len(names):
        raise ValueError("Two columns of the data frame have the same name. Rename one of them.")
    rows = int(np.size(frame[names[0]]))
    limits.check_size(rows, len(names))
    return _from_columns("the data frame", names, (frame[name] for name in names), rows)


def _from_columns(name: str, names: list[Any], columns: Iterable[Any], rows: int) -> Sheet:
    table = Sheet(name, {}, np.arange(1, rows + 1))
    for label, column in zip(unique_names(map(str, names)), columns, strict=True):
        values = np.asanyarray(column)
        if values.shape != (rows,):
            raise ValueError(f"Column {cells.quote(label)} is not a list of {rows:,} values.")
        if str(getattr(column, "dtype", "")) == "category":
            table.categorical.add(label)
            values = np.asarray(column.astype(object))
        if values.dtype.kind == "m":
            table.notes.append(f"{cells.quote(label)} was read as numbers of seconds.")
            values = values / np.timedelta64(1, "s")
        if values.dtype.kind in "biuf":
            table.columns[label] = np.ma.filled(values.astype(np.float64, copy=False), np.nan)
        else:
            listed = (values.astype(str) if values.dtype.kind == "M" else values).tolist()
            table.columns[label] = bytearray(pack([cells.as_text(value) for value in listed]))
    return table
