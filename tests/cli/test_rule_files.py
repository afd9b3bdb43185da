import json
from importlib.metadata import version

import pytest

QHM = """import numpy as np
import ravine

@ravine.rule
def mine(x, gradient, state, lr, momentum, share=0.7):  # ν
    g = gradient(x)
    state.mean = momentum * state.mean + (1 - momentum) * g
    return x - lr * ((1 - share) * g + share * state.mean)
"""


@pytest.fixture
def mine(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(QHM, encoding="utf-8-sig", newline="\r\n")
    return path


def test_a_rule_runs_beside_a_method_with_its_own_setting(ravine_command, mine):
    settings = ["--with", "nu=0.5", "--with", "share=0.5", "--json"]
    out = ravine_command("compare", "beale", "--method", "qhm", "--rule", mine, *settings)[1]
    built_in, own = json.loads(out)["runs"]
    assert own["method"] == "mine"
    assert own["positions"] == built_in["positions"]


@pytest.mark.parametrize(
    "command", ["sweep ravine --size 4 --csv", "fit --synthetic --lr 0.1 --momentum 0.5 --csv"]
)
def test_a_sweep_and_a_fit_take_it_too(ravine_command, mine, command):
    code, out, _ = ravine_command(*command.split(), "--rule", mine)
    assert code == 0
    assert out.replace("mine", "qhm") == ravine_command(*command.split(), "--method", "qhm")[1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (QHM.replace("g = gradient(x)", "open('made', 'w')").encode(), "mine.py, line 6: A rule"),
        (QHM.encode("utf-16"), "not in UTF-8"),
        (b"#" * 10**6, "at most 5,000 characters"),
    ],
    ids=["Python", "UTF-16", "long"],
)
def test_a_bad_file_gets_one_message(ravine_command, mine, content, words):
    mine.write_bytes(content)
    code, _, error = ravine_command("compare", "--rule", mine)
    assert code == 2
    assert words in error


def test_version(ravine_command):
    assert ravine_command("--version")[:2] == (0, f"ravine {version('ravine')}\n")
