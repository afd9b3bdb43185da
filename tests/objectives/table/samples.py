"""A small table of houses, and ways to write it down."""

import csv
import io

import numpy as np

from ravine.objectives.table import Upload, load

_random = np.random.default_rng(1)
ROWS = 40
HOUSES = {
    "price": _random.integers(90_000, 900_000, ROWS).tolist(),
    "Größe": _random.uniform(40, 2400, ROWS).round(2).tolist(),
    "garden": _random.choice(["yes", "no"], ROWS).tolist(),
    "heating": _random.choice(["gas", "oil", "wood, split"], ROWS, p=[0.6, 0.2, 0.2]).tolist(),
}


def rows(**changes):
    """The header and the rows. A change is a function of (row, value), or a whole new column."""
    columns = dict(HOUSES)
    for name, change in changes.items():
        columns[name] = list(map(change, range(ROWS), HOUSES[name])) if callable(change) else change
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def text(table=None, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(table or rows())
    return out.getvalue()


def read(content, target="price", **options):
    data = content if isinstance(content, bytes) else content.encode()
    return load(Upload("houses.csv", data), target, **options)


def names(data):
    return [feature.name for feature in data.features]


def assert_is_the_clean_table(data):
    heating = np.array(HOUSES["heating"])
    garden = np.equal(HOUSES["garden"], "yes")
    expected = [np.ones(ROWS), HOUSES["Größe"], garden, heating == "oil", heating == "wood, split"]
    assert names(data) == ["Größe", "garden", "heating=oil", "heating=wood, split"]
    np.testing.assert_array_equal(data.x, np.column_stack(expected))
    np.testing.assert_array_equal(data.y, HOUSES["price"])
