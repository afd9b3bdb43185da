import numpy as np
import pytest

from tests.objectives.table.samples import read, text

_random = np.random.default_rng(0)
X, Y = _random.normal(5, 9, (2, 24)).round(2)
BODY = [[f"shop {i}", x, y] for i, (x, y) in enumerate(zip(X, Y, strict=True))]


def summary(label, function, part=slice(None)):
    return [label, function(X[part]).round(2), function(Y[part]).round(2)]


def target_of(rows):
    return read(text([["name", "x", "y"], *rows]), "y").y.tolist()


WITH_SUMMARIES = {
    "total": [*BODY, summary("TOTAL:", np.sum)],
    "total without a name": [*BODY, summary("", np.sum)],
    "total on top": [summary("Total", np.sum), *BODY],
    "total above a footnote": [*BODY, ["Total", 100, 200], ["Source: made up"]],
    "statistics": [
        *BODY,
        *(
            summary(name, f)
            for name, f in [("Mean", np.mean), ("Std dev", np.std), ("Max", np.max)]
        ),
    ],
    "subtotals": [
        *BODY[:10],
        summary("North Total", np.sum, slice(10)),
        *BODY[10:],
        summary("South Total", np.sum, slice(10, None)),
        summary("Grand Total", np.sum),
    ],
}


@pytest.mark.parametrize("form", WITH_SUMMARIES)
def test_summary_rows_are_left_out(form):
    assert target_of(WITH_SUMMARIES[form]) == Y.tolist()


@pytest.mark.parametrize(
    "rows",
    [
        [*BODY, ["Average", 1, 40]],
        [*BODY, ["Max", 1, Y.mean()], ["Ann", 2, 3]],
        [*BODY[:-2], ["Total", 1, 2], *BODY[-2:]],
        [*BODY, ["Total", 1, 2]],
        [["a", day, 2**day] for day in range(12)],
        [["a", 2**day, 3 * 2**day] for day in range(14)],
        [*BODY, ["shop", 3, Y.sum()]],
        [*BODY, ["TotalEnergies", 1, 2]],
        [["a", 2, 1], ["a", 4, 2], ["a", 6, 3]],
    ],
)
def test_rows_that_only_look_like_summaries_stay(rows):
    assert target_of(rows) == [row[2] for row in rows]


def test_a_total_is_found_by_a_feature_when_the_target_is_an_average():
    assert target_of([*BODY, ["Total", X.sum(), Y.mean()]]) == Y.tolist()


@pytest.mark.parametrize("last", [["Total", 1, 2], ["shop", 3, Y.sum()]])
def test_a_doubtful_total_is_named(last):
    assert "total" in read(text([["name", "x", "y"], *BODY, last]), "y").notes[0]
