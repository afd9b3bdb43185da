"""How large a table may be. Past these sizes it is refused before it is read."""

from ravine.wording import counted

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 5_000
MAX_FEATURES = 1_000
MAX_FILE_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 300_000_000  # Zipped XML, which is far slower to read than CSV.
MAX_MAGNITUDE = 1e100  # Squares of the values are summed, and must stay finite.


def check_size(rows: int, columns: int, what: str = "The table") -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"{what} has {counted(rows, 'row')} and {counted(columns, 'column')}. The limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: fit a part of it."
        )
