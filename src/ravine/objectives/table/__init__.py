"""A user's table as an objective: reading it, encoding it, and the loss of a linear model on it."""

from typing import Literal

from ravine.objectives.table.dataset import Dataset, Feature, Missing, Names, load
from ravine.objectives.table.loss import Scaling, TableLoss
from ravine.objectives.table.sheet import Sheet
from ravine.objectives.table.sources import Upload, read
from ravine.objectives.table.synthetic import synthetic_houses

__all__ = ["Dataset", "Feature", "Missing", "Names", "Scaling", "Sheet", "TableLoss", "Upload"]
__all__ += ["load", "read", "synthetic_houses", "table"]


def table(
    source: object,
    target: str,
    *,
    columns: Names = None,
    exclude: Names = None,
    standardize: bool | Literal["common"] = True,
    decimal: str | None = None,
    missing: Missing = None,
    sheet: str | None = None,
) -> TableLoss:
    """The loss of predicting `target` from a file or data frame, for run, compare and sweep.

    >>> table({"x": [0, 1, 2, 3], "y": [1, 3, 5, 8]}, "y").coordinates
    ('intercept', 'x')
    """
    scalings = {True: Scaling.STANDARD, False: Scaling.RAW, "common": Scaling.KEEP_RARITY}
    if standardize not in scalings:
        raise ValueError(f"standardize must be True, False or 'common', not {standardize!r:.40}.")
    data = load(source, target, columns, exclude, decimal, missing, sheet)
    return TableLoss(data, scalings[standardize])
