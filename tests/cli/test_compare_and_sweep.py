import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import ravine


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def row(output, step):
    return next(line.split() for line in output.splitlines()[2:] if line.split()[:1] == [str(step)])


def test_the_worked_example_side_by_side(ravine_command):
    code, out, _ = ravine_command("compare")
    assert code == 0
    assert "f(x) = 0.5*a*x^2, with a = 1" in out
    assert " ".join(row(out, 2)) == "2 -0.625 0.875 0.382812 -0.5625 0.9375 0.65625 0.439453"
    assert {"7/8", "15/16", "21/32"} <= set(row(ravine_command("compare", "--exact")[1], 2))


@pytest.mark.parametrize("start", ["-5,-2", "(-5, -2)", "[-5,-2]", "−5 −2", "-10/2;-2"])
def test_start_as_typed(ravine_command, start):
    out = ravine_command("compare", "-x*y", "--start", start, "--steps", 0, "--json")[1]
    assert strict_json(out)["runs"][0]["losses"] == [-10]


def test_a_step_size_for_each_method(ravine_command):
    arguments = "compare --method gd --lr 1 --method nesterov --lr 1/4 --steps 1e0 --json"
    runs = strict_json(ravine_command(*arguments.split())[1])["runs"]
    assert [run["positions"] for run in runs] == [[[2], [0]], [[2], [1.5]]]


def test_one_method_at_several_settings_and_with_its_own(ravine_command):
    def runs(arguments):
        return strict_json(ravine_command("compare", "--json", *arguments.split())[1])["runs"]

    several = runs("--method heavy-ball --momentum 0.5 --momentum k/(k+3) --lr cosine(0.1)")
    assert [(r["label"], r["lr"]) for r in several] == [
        ("Heavy ball, momentum 0.5", "cosine(0.1)"),
        ("Heavy ball, momentum k/(k+3)", "cosine(0.1)"),
    ]
    assert [r["lr"] for r in runs("--method gd,gd,nesterov --lr 1 --lr 0.5 --lr 2")] == [1, 0.5, 2]
    _, adam = runs("--method gd,adam --with beta2=0.9,weight-decay=1/2")
    expected = ravine.run(method="adam", beta2=0.9, weight_decay=0.5, steps=2)
    assert adam["losses"] == expected.losses.tolist()


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf", "a.gif"])
def test_a_plot_that_fails_leaves_the_old_file(ravine_command, tmp_path, monkeypatch, name):
    def fail(_, path, **__):
        if isinstance(path, Path):
            path.write_text("half")
        raise OSError("The disk is full.")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    monkeypatch.setattr("PIL.Image.Image.save", fail)
    (tmp_path / name).write_text("old")
    assert ravine_command("compare", "--plot", tmp_path / name)[0] == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_long_runs_are_shortened_unless_asked(ravine_command):
    arguments = "compare", "beale", "--method", "gd", "--steps", 1000
    short, whole = ravine_command(*arguments)[1], ravine_command(*arguments, "--every-step")[1]
    assert len(short.splitlines()) < 35 < 1000 < len(whole.splitlines())
    assert row(short, 1000) == row(whole, 1000)


def test_a_narrow_terminal_cuts_no_number(ravine_command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert "…" not in ravine_command("compare", "beale", "--lr", 1)[1]


def test_json_is_strict_and_csv_has_every_digit(ravine_command):
    arguments = "compare", "beale", "--lr", 1, "--method", "nesterov"
    expected = ravine.run("beale", lr=1)
    (run,) = strict_json(ravine_command(*arguments, "--json")[1])["runs"]
    assert run["outcome"] == "diverged"
    assert run["losses"] == [*expected.losses[:-1], None]
    rows = list(csv.DictReader(io.StringIO(ravine_command(*arguments, "--csv")[1])))
    assert [float(row["position_y"]) for row in rows] == expected.positions[:, 1].tolist()
    assert [float(row["gradient_x"]) for row in rows[1:]] == expected.gradients[:, 0].tolist()


def test_fractions_of_thousands_of_digits_are_written_whole(ravine_command):
    arguments = "compare", "x^4", "--exact", "--lr", "1/10", "--steps", 8, "--method", "gd"
    assert len(strict_json(ravine_command(*arguments, "--json")[1])["runs"][0]["losses"][-1]) > 9000
    assert "≈" in ravine_command(*arguments)[1]


@pytest.mark.parametrize("seed", range(5))
def test_on_noisy_beale_momentum_arrives_first(ravine_command, seed):
    out = ravine_command("compare", "beale", "--noise", 0.5, "--seed", seed, "--json")[1]
    plain, *with_momentum = (abs(run["positions"][-1][0] - 3) for run in strict_json(out)["runs"])
    assert max(with_momentum) < 0.25 < 0.45 < plain


def test_sweep(ravine_command):
    arguments = "sweep", "--lr", "0.01:100", "--momentum", "0,0.5", "--size", 5
    grid = strict_json(ravine_command(*arguments, "--json")[1])
    assert grid["lr"] == pytest.approx([0.01, 0.1, 1, 10, 100])
    assert grid["outcomes"][0][2:] == ["converged", "diverged", "diverged"]
    assert grid["steps_to_target"][0][2:] == [1, None, None]
    assert ravine_command(*arguments, "--csv")[1].splitlines()[3] == "1.0,0.0,0.0,1,1,converged"
    drawn = ravine_command(*arguments)[1]
    assert "Best: --lr 1 --momentum 0\n" in drawn
    assert "★" in row(drawn, 0)


def test_a_table_file_is_a_loss(ravine_command, tmp_path):
    path = tmp_path / "line.csv"
    path.write_text("size,price\n" + "".join(f"{x},{2 * x + 1}\n" for x in (1, 4, 2, 8, 5, 7, 4)))
    out = ravine_command("compare", path, "--target", "price", "--method", "gd", "--json")[1]
    assert strict_json(out)["runs"][0]["losses"][-1] == pytest.approx(0, abs=1e-9)
    raw = ravine_command(
        "compare", path, "--target", "price", "--no-standardize", "--steps", 9999, "--json"
    )
    assert strict_json(raw[1])["runs"][2]["positions"][-1] == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare --lr nan", "--lr 'nan' is not a number"),
        ("compare --lr -1", "must not be negative"),
        ("compare --lr 0,1", "with a point"),
        ("compare --momentum 2", "between 0 and 1"),
        ("compare --start 1,2", "has 1 coordinate"),
        ("compare --method sgdm", "Unknown method"),
        ("compare --set a", "NAME=VALUE"),
        ("compare --json --csv", "not both"),
        ("compare --plot a.jpg", "must end in"),
        ("compare --plot nowhere/a.png", "no folder"),
        ("compare --verbose", "No such option"),
        ("compare 9^9^9^9", "exponent"),
        ("compare 1/2x", "two readings"),
        ("compare beale --exclude a", "options for table files"),
        ("compare houses.csv", "needs --target"),
        ("sweep --size 99999999999 --lr 1:2", "Too many cells"),
        ("sweep x^2 --lr 0,05", "as in 0.05"),
        ("sweep x^2 --lr 0,1,0,2", "as in 0.1"),
        ("sweep --momentum 0,9", "as in 0.9"),
        ("compare beale --start 1,05", "as in 1.05"),
        ("compare --method gd,gd", "listed 2 times"),
        ("compare --with beta=1", "--with takes beta2"),
        ("sweep --with nu=1", "no setting 'nu'"),
        ("compare --lr warmup(0,5)", "as in 0.5"),
        ("compare --momentum t/(t+3)", "a formula in k and n"),
        ("compare --method gd --momentum 0.5 --momentum 0.9", "no momentum to vary"),
        ("sweep --method gd --method adam", "takes --method once"),
        ("sweep --lr 0.1 --lr 0.2", "takes --lr once"),
        ("sweep --method qhm --with nu=0.1,nu=0.2", "takes nu once"),
        ("sweep --method qhm --with nu=k/n", "take schedules"),
        ("sweep --plot a.gif", "must end in"),
    ],
)
def test_bad_input_gets_one_message(ravine_command, arguments, message):
    code, out, err = ravine_command(*arguments.split())
    assert (code, out) == (2, "")
    assert err.startswith("Error: ")
    assert message in err


def test_compare_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ravine", "compare"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "llvmlite", "matplotlib", "scipy", "duckdb"}
