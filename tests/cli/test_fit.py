import csv
import io
import json

import numpy as np
import pytest

from ravine.cli import main
from tests.objectives.table.samples import HOUSES, ROWS, read, rows, text

NAMES = ["=SUM(A1)", "[bold]x[/] :smile:", r"$\nope$", "red\x1b[31m\x07"]


@pytest.fixture
def command(capsys, tmp_path):
    def call(*arguments, table=None, status=0):
        (path := tmp_path / "houses.csv").write_text(text(table), encoding="utf-8")
        with pytest.raises(SystemExit) as ending:
            main(["fit", *(str(path) if a == "FILE" else str(a) for a in arguments)])
        assert ending.value.code == status
        return capsys.readouterr()

    return call


def test_json(command):
    result = json.loads(command("FILE", "--target", "PRICE", "--json").out)
    data = read(text())
    best, [squares], *_ = np.linalg.lstsq(data.x, data.y)
    assert (result["rows"], result["converged"]) == (ROWS, True)
    assert result["loss"] == pytest.approx(squares / ROWS)
    assert [result["intercept"], *result["coefficients"].values()] == pytest.approx(best)
    assert [run["method"] for run in result["runs"]] == ["gd", "heavy-ball", "nesterov", "adagrad"]


def test_one_method_at_several_settings(command):
    settings = ["--method", "heavy-ball", "--momentum", "1/2", "--momentum", "0.9"]
    out, _ = command("FILE", "--target", "price", *settings, "--json")
    assert [run["momentum"] for run in json.loads(out)["runs"]] == [0.5, 0.9]


def test_a_doubtful_point_beside_whole_numbers_is_named(command):
    table = [
        ["area", "baths"],
        *zip(["651", "993", "1.051", "1.122"], ["1.5", "2", "1", "2.5"], strict=True),
    ]
    out, _ = command("FILE", "--target", "baths", table=table)
    assert "'1.051' was read as a decimal point" in " ".join(out.split())


def test_the_report_says_what_was_left_out(command):
    table = rows(price=lambda i, v: v if i else "***", town=["Ames"] * ROWS)
    out = command("FILE", "--target", "price", "--exclude", "garden", table=table).out
    assert "Left out 'town': constant." in out
    assert "Left out 'garden': excluded." in out
    assert "Left out row 2: no usable value for 'price' (it has '***')." in out
    assert "Converged" in out


@pytest.mark.parametrize("name", ["fit", "compare", "sweep"])
def test_every_command_takes_the_values_that_mean_missing(name, capsys, tmp_path):
    (path := tmp_path / "houses.csv").write_text(
        text(rows(price=lambda i, v: v if i else -200)), encoding="utf-8"
    )
    with pytest.raises(SystemExit, match="0"):
        main([name, str(path), "--target", "price", "--missing", "-200,NA", "--steps", "5"])
    assert "row 2: no usable value for 'price' (it has '-200')" in "".join(capsys.readouterr())


def test_an_unfinished_fit_says_so_in_every_format(command):
    arguments = "FILE", "--target", "price", "--no-standardize", "--steps", 5, "--method", "gd"
    assert "direct solver" in command(*arguments).out
    assert json.loads(command(*arguments, "--json").out)["converged"] is False
    assert "Not converged" in command(*arguments, "--csv").err


def test_names_stay_text(command, tmp_path):
    table = rows(**{name: np.arange(ROWS) == i for i, name in enumerate(NAMES)})
    out = command("FILE", "--target", "price", "--plot", tmp_path / "fit.svg", table=table).out
    assert all(name in out for name in NAMES[:3])
    assert not {"\x1b", "\x07"} & set(out)
    assert "nope" in (tmp_path / "fit.svg").read_text(encoding="utf-8")
    exported = command("FILE", "--target", "price", "--csv", table=table).out
    assert "'=SUM(A1)" in [name for name, _ in csv.reader(io.StringIO(exported))]


def test_the_synthetic_table_needs_no_file(command):
    out = command("--synthetic", "--batch-size", 64, "--epochs", 2).out
    assert "synthetic house prices" in out
    assert "batches of 64" in out
    assert "mall_nearby" in out.partition("Rare features")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FILE"], ", ".join(map(repr, HOUSES))),
        (["FILE", "--target", "prize"], "Did you mean 'price'"),
        (["FILE", "--target", "price", "--plot", "fit.bmp"], "must end in"),
        (["missing.csv", "--target", "price"], "Error: missing.csv: No such file or directory."),
        ([], "--synthetic"),
        (["FILE", "--target", "price", "--lr", "cosine(0.1)"], "take schedules"),
    ],
)
def test_mistakes_get_one_message(command, arguments, message):
    out, error = command(*arguments, status=2)
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
