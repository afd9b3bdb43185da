import numpy as np
import pytest

from ravine.objectives.table import limits, load, synthetic, synthetic_houses
from tests.objectives.table.samples import HOUSES, ROWS, assert_is_the_clean_table, names, read

AREA = np.array(HOUSES["Größe"])


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("PassengerId", range(ROWS), "identifier"),
        ("index", range(ROWS), "row index"),
        ("code", [f"A{i}X" for i in range(ROWS)], "identifier"),
        ("remark", [f"a fine house on plot {i}" for i in range(ROWS)], "free text"),
        ("sold", ["31/01/2024", "01/02/2024"] * 20, "dates"),
        ("SaleDate", range(45_000, 45_000 + ROWS), "dates"),
        ("date", range(20240101, 20240101 + ROWS), "dates"),
        ("Sr. No.", range(ROWS), "row index"),
        ("id_house", range(0, 7 * ROWS, 7), "identifier"),
        ("gene", ["AA", "Aa"] * 20, "if capitals do not count"),
        ("lift", ["x", ""] * 20, "nothing but 'x' and gaps"),
        ("town", ["Ames"] * ROWS, "constant"),
        ("tenth", [0.1] * ROWS, "constant"),
        ("blank", [None] * ROWS, "empty"),
        ("pool", [None] * 36 + [1, 2, 3, 4], "missing in 36 of 40 rows"),
        ("mass", [f"{i} {'kg' if i % 2 else 'lb'}" for i in range(ROWS)], "several units"),
        ("feet", 10.7639 * AREA + 5, "collinear with 'Größe'"),
        ("gas", np.equal(HOUSES["heating"], "gas"), "collinear with 'heating=oil', 'heating=wood"),
    ],
)
def test_a_useless_column_is_left_out_with_its_reason_and_costs_no_rows(name, column, reason):
    data = load({**HOUSES, name: column}, "price")
    assert_is_the_clean_table(data)
    assert reason in data.columns_left_out[name]


@pytest.mark.parametrize("name", ["x", "year", "humid", "number of rooms", "price index"])
def test_a_column_that_counts_up_is_not_an_identifier(name):
    assert names(load({**HOUSES, name: range(ROWS)}, "price"))[-1] == name


@pytest.mark.parametrize(
    ("name", "column"),
    [("NO", np.arange(ROWS) ** 2), ("number", range(0, 3 * ROWS, 3)), ("has_id", [0, 1] * 20)],
)
def test_a_measurement_with_an_identifiers_name_is_kept(name, column):
    assert names(load({**HOUSES, name: column}, "price"))[-1] == name


def test_a_tiny_table_keeps_its_categories():
    assert names(load({"y": range(5), "group": [*"abcab"]}, "y")) == ["group=b", "group=c"]


def test_gaps_spread_over_many_columns_do_not_cost_most_rows():
    random = np.random.default_rng(0)
    table = {f"x{j}": random.normal(size=100) for j in range(6)}
    for j, column in enumerate(table.values()):
        column[15 * j : 15 * j + 15] = np.nan
    data = load({**table, "y": random.normal(size=100)}, "y")
    assert (data.rows, len(data.features), len(data.columns_left_out)) == (70, 2, 4)


def test_columns_can_be_chosen_or_excluded():
    table = {**HOUSES, "id": range(ROWS), "a,b": AREA**2}
    assert names(load(table, "price", columns=["ID", "größe"])) == ["Größe", "id"]
    assert names(load(table, "price", columns="a,b")) == ["a,b"]
    assert names(load(table, "price", exclude="heating, garden")) == ["Größe", "a,b"]


def test_nearly_collinear_columns_are_kept_and_named():
    data = load({**HOUSES, "feet": (10.7639 * AREA).round(1)}, "price")
    assert "feet" in names(data)
    assert data.notes[0].startswith("'feet' is nearly collinear with 'Größe'")


def test_more_columns_than_rows():
    random = np.random.default_rng(0)
    data = load({f"x{j}": random.normal(size=5) for j in range(9)}, "x0")
    assert names(data) == ["x1", "x2", "x3", "x4"]
    assert "passes through every one" in data.notes[-1]


def test_a_feature_cannot_take_the_intercepts_name():
    assert names(load({"y": [1, 2, 4], "intercept": [1, 5, 2]}, "y")) == ["intercept (2)"]


@pytest.mark.parametrize(
    ("target", "classes"),
    [
        (["ja", "Nein", "ja", "Nein"], ("Nein", "ja")),
        (["TRUE", "no", "yes", "No"], ("no", "TRUE")),
        ([2, 1, 2, 1], ("1", "2")),
        ([*"babA"], None),
    ],
)
def test_a_two_valued_target_is_logistic(target, classes):
    data = load({"y": target, "x": [1, 2, 3, 4]}, "y")
    assert data.classes == (classes or ("a", "b"))
    assert data.y.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"price": [5] * ROWS}, {}, "same value in every usable row"),
        ({"price": ["NA"] * ROWS}, {}, "no value in any usable row"),
        ({"price": HOUSES["heating"]}, {}, "text with 3 values: 'gas', 'oil'"),
        ({"Größe": AREA * 1e200}, {}, "Rescale the column"),
        ({}, {"columns": ["price"]}, "is the target"),
        ({}, {"exclude": ["gardn"]}, "Did you mean 'garden'"),
        ({}, {"exclude": list(HOUSES)}, "No column is left .*'garden': excluded"),
        ({}, {"decimal": ";"}, "decimal must be"),
    ],
)
def test_refusals_name_the_cause(changes, options, message):
    with pytest.raises(ValueError, match=message):
        load(HOUSES | changes, "price", **options)


def test_too_many_features_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 3)
    with pytest.raises(ValueError, match="make 4 features"):
        load(HOUSES, "price")


def test_the_synthetic_table_is_labelled_seeded_and_follows_its_recipe():
    houses = synthetic_houses(rows=50_000, seed=3)
    data = load(houses, "price")
    assert "synthetic" in data.name
    assert [f.name for f in data.features if f.rare] == ["mall_nearby", "waterfront"]
    found = np.linalg.lstsq(data.x, data.y)[0][1:]
    assert found == pytest.approx(list(synthetic.PRICE_PER_UNIT.values()), rel=0.1)
    assert np.array_equal(load(houses, "price").y, synthetic_houses(50_000, 3).columns["price"])
    assert not np.array_equal(data.y, synthetic_houses(50_000, 4).columns["price"])


@pytest.mark.parametrize(
    ("code", "times", "others"),
    [
        (-200, 30, AREA),
        (-1, 5, AREA),
        (999, 8, AREA / 30),
        (999999999, 1, AREA),
        (0, 4, AREA + 3e3),
    ],
)
def test_a_code_for_missing_is_suspected_and_can_be_declared(code, times, others):
    table = {"y": range(ROWS), "x": np.where(np.arange(ROWS) < times, code, others)}
    [note] = load(table, "y").notes
    assert f"'x' has {code} in {times} of 40 rows" in note
    data = load(table, "y", columns="x", missing=note.split("--missing ")[1].strip("'."))
    assert (data.x[:, 1].tolist(), data.notes) == (others[times:].tolist(), ())


@pytest.mark.parametrize(
    ("name", "column", "suspicion"),
    [
        ("sold", [20200101, 20211231] * 20, "looks like dates"),
        ("sold", range(45_352, 45_380), "looks like dates"),
        ("month", range(201901, 201913), "looks like dates"),
        ("zipcode", [98101, 98052, 98178], "looks like a code"),
        ("cost", [20200101, 20200199], None),
        ("age", [998, 999, 999, 20, 35, 60], "has 999 in"),
        ("sign", [-1, 0, 1], None),
        ("pool", [0, 0, 0, 0, 500, 600], None),
        ("rooms", [1, 2, 3, 4, 6], None),
    ],
)
def test_dates_and_codes_among_numbers_are_named(name, column, suspicion):
    notes = load({"y": range(ROWS), name: np.resize(column, ROWS)}, "y").notes
    assert [suspicion in note for note in notes] == [True] * bool(suspicion)


@pytest.mark.parametrize(
    ("missing", "lost"),
    [
        (-200, [2, 3]),
        ("-200,0", [2, 3, 4]),
        (["x=-200", "N/K"], [3, 5]),
        ({"x": [-200, 0]}, [3, 4]),
        ("-200,00", [2, 3, 4]),
    ],
)
def test_missing_values_match_as_numbers_or_as_text(missing, lost):
    content = "y,x,kind\n-200,1,a\n2,-200.0,b\n3,0,a\n4,5,n/k\n5,7,b\n7,2,a\n8,9,b\n9,4,a\n"
    data = read(content, "y", missing=missing, columns="x,kind")
    assert sorted(row for each in data.rows_left_out for row in each.rows) == lost


def test_a_missing_value_may_have_a_decimal_comma():
    assert read("y;x\n1;-200,0\n2;0\n4;1,5\n3;2\n", "y", missing="-200,0").y.tolist() == [2, 4, 3]


def test_thousands_of_names_and_times_are_left_out():
    times = np.datetime64("2020-01-01T00:00") + np.arange(6000)
    table = {"y": np.sin(range(6000)), "x": range(6000), "when": times}
    table |= {"who": [f"Ann{k}" for k in range(6000)]}
    assert load(table, "y").columns_left_out == {
        "when": "dates or times",
        "who": "identifier (6,000 different values in 6,000 rows)",
    }
