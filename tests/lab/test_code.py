"""The code that the lab offers to copy: every program is run, and prints the legend's numbers."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ravine
from ravine.lab.lessons import LESSONS
from ravine.rules import RULES
from ravine.rules.text import of_built_in
from tests.lab.test_arithmetic import indexing, periodic, tangled
from tests.lab.test_kinds import Model

ROOT = Path(__file__).parents[2]
# A process of its own, since the programs set the libraries' global precision.
RUNNER = """
import contextlib, gc, io, json, os, sys, traceback
gc.set_threshold(200_000)  # The libraries make millions of objects as they load.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling takes longer than running.
for line in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(json.loads(line), {})
        except Exception:
            print(traceback.format_exc())
    print(json.dumps(printed.getvalue()), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(scope="module")
def output_of(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RUNNER], cwd=folder, **pipes) as process:

        def output_of(program):
            print(json.dumps(program), file=process.stdin, flush=True)
            printed = json.loads(process.stdout.readline())
            assert "Traceback" not in printed, program + printed
            return printed

        yield output_of


def numbers(printed, label):
    return np.array(re.search(rf"^{label} \[?([^]\n]*)", printed, re.M)[1].split(","), dtype=float)


@pytest.fixture
def check(ask, output_of):
    def check(**settings):
        scenario, snippets = ask("open", **settings), ask("code", **settings)
        for run in ask("runs", **settings):
            row = min(scenario["updates"], run["steps"])
            libraries = ["Ravine", "PyTorch", *["optax", "Keras"] * (run["method"] != "muon")]
            assert list(snippets[run["method"]]) == libraries
            for pieces in snippets[run["method"]].values():
                program = str(scenario["updates"]).join(pieces)
                printed = output_of(program)
                rtol = 1e-3 if "optimizers.Adam" in program else 1e-5  # As that program says.
                rtol = 1e-2 if scenario["network"] and row > 100 else rtol  # It is chaotic.
                close = {"rtol": rtol, "atol": 1e-15, "err_msg": program}
                np.testing.assert_allclose(numbers(printed, "loss"), run["losses"][row], **close)
                if scenario["network"]:
                    scores = (numbers(printed, f"held-out {n}")[0] for n in ("loss", "accuracy"))
                    shown = [run["metrics"][f"held_out_{n}"][row] for n in ("losses", "accuracies")]
                    np.testing.assert_allclose([*scores], shown, **close)
                elif not scenario["table"]:
                    position = numbers(printed, "position")[scenario["axes"]]
                    np.testing.assert_allclose(
                        position, np.array(run["positions"])[:, row], **close
                    )

    return check


# Another page has the same loss as each of these.
REPEATS = {"descent", "ball", "damping", "overshoot", "condition-number", "explore"}
REPEATS |= {"rare-features", "generalising", "edge", "write", "par"}


@pytest.mark.parametrize("lesson", [name for name in LESSONS if name not in REPEATS])
def test_every_loss_as_its_page_opens(check, lesson):
    check(lesson=lesson)


SET_APART = {
    'it\'s "1983"\n': {"method": "nesterov", "momentum": "k/(k+3)"},
    "nesterov": {"lr": "warmup(0.2, 5)"},
    "gd": {"lr": "0.3(1 - k/n)"},
    "adam": {"lr": "cosine(0.2)", "beta2": 0.9, "eps": 0.01, "weight_decay": 0.3},
    "rmsprop": {"lr": "step(0.1)", "eps": 0.1, "beta2": 0.8},
    "lion": {"weight_decay": 0.5, "beta2": 0.5, "lr": 0.3},
}


@pytest.mark.parametrize(
    "settings",
    [
        {"lesson": "lookahead", "momentum": 0, "updates": 3},
        {"objective": "beale", "methods": [*RULES], "noise": 0.3, "seed": 7, "steps": 12},
        {"objective": "ravine", "methods": SET_APART, "steps": 12, "updates": 9},
        {"lesson": "overshoot", "methods": "nesterov-restart", "updates": 40},
        {
            "lesson": "overshoot",
            "methods": "nesterov-restart",
            "momentum": "k/(k+3)",
            "updates": 60,
        },
        {"lesson": "rare-features", "methods": "adam", "updates": 0},
        {
            "network": {"data": "xor", "hidden": [5, 4], "activation": "relu", "label_noise": 0.1},
            **{"methods": ["nesterov", "muon"], "batch_size": 30, "seed": 2, "steps": 20},
        },
        {"objective": "x^2", "start": 1, "methods": "gd", "lr": 1e6, "steps": 100},
        {"objective": "beale", "rules": of_built_in("qhm"), "methods": "my_qhm", "steps": 12},
    ],
)
def test_every_method_and_any_update(check, settings):
    check(**settings)


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("(-x)^2 - (y - x)/(2 + a) - -y^2/(3*a) + 2^-x + (x^2)^a", [1, 2]),
        ("|x| + max(y, 0.3, x) + sin(a)*softplus(x) + sigmoid(y) + ln(1 + e^(x*y))", [0, 1]),
        ("lambda*theta^2 + sqrt(1 + x_1^2) + cos(π*theta)/9", [1, 1]),
    ],
)
def test_a_typed_formula(check, formula, start):
    check(objective=formula, start=start, methods="nesterov", steps=10)


@pytest.mark.parametrize(("target", "batch_size"), [("price", 500), ("sold", 16)])
def test_a_dropped_file_with_its_reading(ask, check, output_of, folder, target, batch_size):
    random = np.random.default_rng(0)
    rows = [
        f"{1 + a:.3f};{'NE'[i % 3 > 0]};{-200 if i % 9 == 0 else i % 7};{a + b:.2f};{int(a > c)}\n"
        for i, (a, b, c) in enumerate(random.random((90, 3)))
    ]
    data = ("area;side;age;price;sold\n" + "".join(rows)).replace(".", ",").encode()
    name = "it's {mine}.csv"
    (folder / name).write_bytes(data)
    file = ask("file", name=name, base64=base64.b64encode(data).decode())
    table = {"file": file, "target": target, "decimal": ",", "missing": ["-200"]}
    settings = {"table": table, "batch_size": batch_size, "seed": 3, "steps": 350}
    check(**settings, updates=30, methods=["nesterov-restart", "adagrad"])

    report = ask("report", **settings)
    printed = " ".join(output_of("350".join(ask("code", **settings)["gd"]["Ravine"])).split())
    for sentence in (report["goal"], report["soonest"], report["verdict"], *report["notes"]):
        assert sentence in printed


def programs(lab, key):
    _, reply = lab._workbench.reply("code", json.dumps(lab.scenario))
    written = json.loads(reply)["answer"][key]
    return {library: str(lab.updates).join(pieces) for library, pieces in written.items()}


def test_a_python_function_is_named_and_not_copied(output_of):
    made = "ravine.Objective(lambda x: x @ x, lambda x: 2 * x)"
    lab = ravine.Lab(eval(made), start=[1, 2], lr=0.1, steps=5, methods="nesterov")
    for program in programs(lab, "nesterov").values():
        printed = output_of(f"import ravine\nobjective = {made}\n{program}")
        assert numbers(printed, "loss") == pytest.approx(lab.runs["nesterov"].losses[-1])


def test_a_python_loss_brings_its_own_start_and_batches(output_of):
    lab = ravine.Lab(Model(), methods="heavy-ball", steps=5, seed=3, batch_size=8)
    made = f"import sys\nsys.path.append({str(ROOT)!r})\nfrom tests.lab.test_kinds import Model"
    for program in programs(lab, "heavy-ball").values():
        printed = output_of(f"{made}\nobjective = Model()\n{program}")
        assert numbers(printed, "loss") == pytest.approx(lab.runs["heavy-ball"].losses[-1])


@pytest.mark.parametrize("lr", [lambda k: 0.1 / (1 + k), lambda k: max(0.02, 0.1 - k / 50)])
def test_a_users_rule_and_schedule_are_written_out(output_of, lr):
    lab = ravine.Lab("beale", methods=[{"method": tangled, "lr": lr, "g": 12}], steps=8)
    written = programs(lab, "tangled")
    assert len(written) == 4
    for program in written.values():
        position = numbers(output_of(program), "position")
        assert position == pytest.approx(lab.runs["tangled"].positions[-1], rel=1e-9), program


def test_a_rule_whose_first_update_differs_and_that_divides_whole_numbers(output_of):
    lab = ravine.Lab("ravine", methods=[{"method": periodic, "lr": 0.01}], steps=8)
    written = programs(lab, "periodic")
    assert len(written) == 4
    for program in written.values():
        position = numbers(output_of(program), "position")
        assert position == pytest.approx(lab.runs["periodic"].positions[-1], rel=1e-9), program


@pytest.mark.parametrize("batch_size", [32, 10**6])
def test_a_diverged_table_run_shows_the_loss_that_its_program_prints(ask, output_of, batch_size):
    settings = {"lesson": "table", "methods": "gd", "own": {"gd": {"lr": 5}}}
    settings["batch_size"] = batch_size
    (run,) = ask("runs", **settings)
    assert run["outcome"] == "diverged"
    program = "600".join(ask("code", **settings)["gd"]["Ravine"])
    assert numbers(output_of(program), "loss") == run["losses"][-1]


def test_a_users_rule_on_a_table(output_of):
    lab = ravine.Lab(lesson="table", methods=["gd", {"method": tangled, "lr": 0.01}], steps=20)
    _, table = lab._workbench.reply("csv", json.dumps(lab.scenario))
    loss = float(json.loads(table)["answer"].splitlines()[-1].split(",")[2])
    for program in programs(lab, "tangled").values():
        assert numbers(output_of(program), "loss") == pytest.approx(loss), program


def test_a_rule_with_no_trace_is_named_for_ravine_alone(output_of):
    lab = ravine.Lab(methods=[indexing], updates=3)
    ((library, program),) = programs(lab, "indexing").items()
    printed = output_of(f"rule = lambda x, gradient, state, lr: x - lr * gradient(x)[0]\n{program}")
    assert (library, numbers(printed, "position")) == ("Ravine", 2 * 0.75**3)


def test_keras_says_that_its_epsilon_is_another(ask):
    assert "different quantity" in "".join(ask("code", methods="adam")["adam"]["Keras"])


def test_a_librarys_own_optimizer_is_used_where_it_has_one_and_no_other_stands_in(ask):
    made = {
        key: [re.findall(r"optimizer = ([\w.]+)", "".join(one)) for one in written.values()][1:]
        for key, written in ask("code", methods=["adamw", "lion", "qhm"]).items()
    }
    assert made == {
        "adamw": [["torch.optim.AdamW"], ["optax.adamw"], ["keras.optimizers.AdamW"]],
        "lion": [[], ["optax.lion"], ["keras.optimizers.Lion"]],
        "qhm": [[], [], []],
    }
