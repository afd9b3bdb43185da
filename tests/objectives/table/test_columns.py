from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ravine.objectives.table import cells, load, numerals
from ravine.objectives.table.columns import interpret
from ravine.objectives.table.numerals import Style
from ravine.objectives.table.sheet import pack
from tests.objectives.table.samples import ROWS, names, read, rows, text


def values(column, separator=";", **options):
    table = [["price", "x"], *([3**i, cell] for i, cell in enumerate(column))]
    return read(text(table, delimiter=separator), **options).x[:, 1].tolist()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["$1,200", "-$5.50", "($300)", "$-7"], [1200, -5.5, -300, -7]),
        (["$ 1,200", "$ -", "$ (300)", "$-", "2.50-"], [1200, 0, -300, 0, -2.5]),
        (["1.234,5", "1.200", "−3"], [1234.5, 1200, -3]),
        (["1,234.5", "1,200", "3"], [1234.5, 1200, 3]),
        (["0,125", "1,250", "3"], [0.125, 1.25, 3]),
        (["1.250", "2.5", "3"], [1.25, 2.5, 3]),
        (["1,5", "2.5", "3"], [1.5, 2.5, 3]),
        (["1,200,000", "1,200", "12,34,567"], [1_200_000, 1200, 1_234_567]),
        (["1'200", "1 300", "１２．５"], [1200, 1300, 12.5]),
        (["1,5E3", "2e-2", "+3"], [1500, 0.02, 3]),
        (["5%", "12,5 %", "7%"], [5, 12.5, 7]),
        (["1", "2", "3 kg", "4", "120¹", "5"], [1, 2, 4, 5]),
    ],
)
def test_numbers_as_typed(column, expected):
    assert values(column) == expected


@pytest.mark.parametrize(("cell", "separator"), [("1.200", ";"), ("1,200", ";"), ("1,200", "\t")])
def test_an_ambiguous_number_is_refused_until_the_mark_is_given(cell, separator):
    column = [cell, "950", "7"]
    with pytest.raises(ValueError, match=f"'x', '{cell}' could be .* --decimal"):
        values(column, separator)
    other = "." if cell[1] == "," else ","
    assert values(column, separator, decimal=cell[1])[0] == 1.2
    assert values(column, separator, decimal=other)[0] == 1200


def test_one_slip_does_not_rescale_a_column():
    assert values(["1,5", *(f"{i}.125" for i in range(1, 30))], ",")[:2] == [1.5, 1.125]
    assert values(["12,50", *(f"{i},500" for i in range(1, 30))], ",")[:2] == [12.5, 1500]
    assert values(["1,250,000", *(f"{i},500" for i in range(1, 30))], "\t")[1] == 1500


@pytest.mark.parametrize("other", ["${}", "{}%"])
def test_numbers_in_two_units_are_not_made_into_categories(other):
    cost = [(other if i % 2 else "€{}").format(i % 30) for i in range(200)]
    data = load({"y": range(200), "x": np.sqrt(range(200)), "cost": cost}, "y")
    assert "in several units" in data.columns_left_out["cost"]


@pytest.mark.parametrize(
    ("labels", "odd", "times"),
    [
        (["EU", "APAC"], "NA", 90),
        (["US", "DE"], "NA", 3),
        (["Europe", "Asia"], "NA", 90),
        (["Fe", "Cu"], "Na", 3),
        (["+", "0"], "-", 9),
        (["1", "2", "3", "4"], "5+", 2),
        (["1", "2", "3", "4"], "5 or more", 9),
        (["1", "2", "3", "4"], "studio", 9),
    ],
)
def test_a_value_that_resembles_a_gap_or_a_stray_keeps_its_rows(labels, odd, times):
    column = [odd] * times + (labels * 300)[times:300]
    data = load({"y": range(300), "x": column}, "y")
    assert data.rows == 300
    assert data.x[:, 1 + names(data).index(f"x={odd}")].sum() == times
    assert load({"y": range(300), "x": column}, "y", missing=odd).rows == 300 - times


@pytest.mark.parametrize(("labels", "times"), [(["MALE", "FEMALE"], 9), (["yes", "no"], 60)])
def test_a_gap_among_labels_is_still_a_gap(labels, times):
    data = load({"y": range(300), "x": ["NA"] * times + (labels * 150)[times:]}, "y")
    assert data.rows == 300 - times
    assert data.rows_left_out[0].reason.endswith("(it has 'NA')")


def test_a_bound_among_measurements_counts_as_its_limit():
    data = load(
        {"y": range(32), "age": [f"{age} y" for age in ["<18", *range(20, 50), "90+"]]}, "y"
    )
    assert data.x[:, 1].tolist() == [18, *range(20, 50), 90]
    assert "'<18 y', '90+ y'" in data.notes[-1]


def test_answers_merge_beside_a_third_label():
    data = load({"y": range(12), "x": ["no", "no", "N", "yes", "Y", "unsure"] * 2}, "y")
    assert (len(data.features), data.x[:, 2].sum()) == (2, 4)


def test_commas_between_cells_imply_a_decimal_point():
    assert values(["1.200", "950.000", "7.125"], ",")[0] == 1.2
    assert values(["1,200", "950", "7"], ",")[0] == 1200


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("beside", ["2", "2.5"])
@pytest.mark.parametrize(
    ("column", "last"),
    [
        (["650", "720", "990", "1.050", "1.120"], 1120),
        (["132.500 €", "98.000 €", "215.250 €"], 215_250),
        (["$132.517", "$98.001", "$215.251"], 215_251),
        (["1.200 m²", "1.350 m²", "2.100 m²"], 2100),
        (["NA", *["650"] * 1500, "720", "1.000"], 1000),
        ([*["650"] * 1500, "720", "1.000"], 1000),
    ],
)
def test_points_that_may_mark_thousands_are_refused(column, last, beside, separator):
    table = [["price", "x", "other"], *([i, cell, beside] for i, cell in enumerate(column))]
    with pytest.raises(ValueError, match=r"'x', .* could be .* --decimal"):
        read(text(table, delimiter=separator))
    assert read(text(table, delimiter=separator), decimal=",").x[-1, 1] == last


def test_commas_that_may_mark_thousands_are_refused_beside_decimal_commas():
    with pytest.raises(ValueError, match="'1,050' could be 1050"):
        read("price;x\n650;0,5\n720;1,25\n1,050;2\n")


@pytest.mark.parametrize("separator", "\t,|")
def test_three_decimals_throughout_are_decimals_with_a_note(separator):
    [note] = read(
        text([["price", "x"], [1, "1.050"], [2, "2.125"], [4, "1.500"]], delimiter=separator)
    ).notes
    assert "'1.050' was read as a decimal point" in note
    assert values(["650.000", "1.050", "-12.125"], separator) == [650, 1.05, -12.125]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouped_amount_reads_back(amount, marks):
    typed = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert cells.number(typed).readings == {marks[1]: float(amount)}


@pytest.mark.parametrize("stray", ["NA", "", "***", "#DIV/0!", "-", "inf", "about 12", "unknown"])
def test_stray_cells_cost_their_rows_and_leave_the_column_numeric(stray):
    data = read(text(rows(Größe=lambda i, v: stray if i in (3, 7) else v)))
    assert (data.rows, names(data)[0]) == (ROWS - 2, "Größe")
    [lost] = data.rows_left_out
    assert lost.rows.tolist() == [5, 9]
    assert "'Größe'" in lost.reason


@pytest.mark.parametrize(("cell", "value"), [("1,234.5", 1234.5), (".5", 0.5), ("$7", 7)])
def test_one_number_typed_differently_is_not_a_stray(cell, value):
    data = read(text(rows(Größe=lambda i, v: {0: cell, 1: "NA"}.get(i, v))))
    assert (data.rows, data.x[0, 1]) == (ROWS - 1, value)


def test_a_stray_word_is_quoted():
    [lost] = read(text(rows(Größe=lambda i, v: "ask" if i % 5 == 0 else v))).rows_left_out
    assert str(lost) == (
        "Left out 8 rows (2, 7, 12, 17, 22, …): no usable value for 'Größe' (it has 'ask')."
    )


def test_labels_that_look_like_numbers_are_categories_with_a_note():
    data = load({"y": range(20), "form": ["2.5", "m.2", "2.5", "mSATA"] * 5}, "y")
    assert names(data) == ["form=m.2", "form=mSATA"]
    assert "mixes numbers such as '2.5' with text such as 'm.2'" in data.notes[0]


@pytest.mark.parametrize(
    "labels",
    [("None", "Brick", "Stone"), ("1st", "2nd", "3rd"), ("*", "**", "***"), ("No", "Yes", "Maybe")],
)
def test_three_labels_stay_three(labels):
    data = load({"y": range(12), "x": labels * 4}, "y")
    assert (data.rows, len(data.features)) == (12, 2)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["{:.2f}", "${:,.2f}", "€{:,.0f}", "{:.3e}", " {:,.3f}"]),
    st.sampled_from([",.", ".,"]),
    st.lists(st.sampled_from(["", "NA", "***", "ask", "0,5", "1.5", "£3", "1e3"]), max_size=3),
)
def test_the_fast_path_agrees_with_reading_cell_by_cell(form, marks, extras):
    typed = [form.format(137.3 * i - 200).translate(str.maketrans(",.", marks)) for i in range(60)]
    raw, style = bytearray(pack(typed + extras)), Style(None, {marks[1]}, ";")

    def outcome():
        try:
            column = interpret("x", raw, style, set(), None, False)
        except ValueError as error:
            return str(error)
        return column.values.tobytes(), column.notes, sorted(column.strays)

    fast = outcome()
    with mock.patch.object(numerals, "forms", return_value=Counter()):
        assert fast == outcome()


def test_a_comma_that_only_other_columns_settle_is_noted():
    content = "price;x\n132,500;0,5\n98,000;1,25\n7,250;2\n"
    assert read(content).y.tolist() == [132.5, 98, 7.25]
    [note] = read(content).notes[:1]
    assert "'132,500' was read as a decimal comma" in note
    data = read(content, decimal=".")
    assert (data.y[0], data.x[0, 1]) == (132_500, 0.5)


@pytest.mark.parametrize(
    "odd", [["Source: a survey"], ["1 2", "3 4"], ["<0.01"], ["+", "?", "n/a"]]
)
@pytest.mark.parametrize("different", [3, 300])
def test_reading_by_forms_equals_reading_cell_by_cell(odd, different, monkeypatch):
    table = {"y": range(300 + len(odd)), "x": [f"{k % different}.25" for k in range(300)] + odd}

    def outcome():
        data = load(table, "y")
        return data.x.tolist(), data.left_out(), data.notes

    quickly = outcome()
    monkeypatch.setattr("ravine.objectives.table.numerals._MOST_FORMS", 0)
    assert quickly == outcome()
