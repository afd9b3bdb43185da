"""Rules as text in a scenario, and what the editor asks of Python."""

import json

import numpy as np
import pytest

import ravine
from ravine.lab import workbench as workbench_module
from ravine.rules import ALL_RULES

MINE = """def mine(x, gradient, state, lr, momentum, drag=0.25):
    state.v = momentum * state.v - lr * gradient(x)
    return x + (1 - drag) * state.v
"""
LATE = """def mine(x, gradient, state, step, lr):
    while step == 57:
        x = x + 0
    return x - lr * gradient(x)
"""
ON_A_CURVE = {"objective": "x^2", "start": [1], "lr": 0.1, "momentum": 0.5, "steps": 60}


def by_hand(drag, steps=60):
    x, v = 1.0, 0.0
    for _ in range(steps):
        v = 0.5 * v - 0.1 * 2 * x
        x += (1 - drag) * v
    return x


@pytest.fixture
def mistake_in(workbench):
    def mistake_in(kind, request):
        return json.loads(workbench.reply(kind, json.dumps(request)).text)["mistake"]

    return mistake_in


def test_methods_and_labels_name_a_text(ask):
    own = {"slow": {"method": "mine", "drag": 0.5}}
    runs = ask("runs", **ON_A_CURVE, rules=[MINE], methods=["mine", "slow"], own=own)
    ends = [run["positions"][0][-1] for run in runs]
    assert ends == pytest.approx([by_hand(0.25), by_hand(0.5)], rel=1e-12)


def test_rules_with_no_methods_join_the_usual_ones(ask):
    assert ask("open", rules=[MINE], **ON_A_CURVE)["methods"][-2:] == ["nesterov", "mine"]
    assert ask("open", rules=[MINE], lesson="lookahead")["methods"][-2:] == ["nesterov", "mine"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rules": [MINE.replace("drag", "constructor")]}, "Line 1.*`constructor`.*Rename"),
        ({"rules": [MINE.replace("mine", "__proto__")]}, "Line 1.*`__proto__`.*Rename"),
        ({"rules": [MINE, LATE]}, "Another rule is named `mine`"),
        ({"rules": [MINE], "methods": ["mien"]}, "Did you mean.*mine"),
        ({"rules": [MINE] * 11}, "at most 10"),
        ({"rules": ["#" * 4000] * 6}, "20,000 characters"),
        ({"rules": [3]}, "text"),
        ({"rules": {"a": 1}, "methods": [{"method": "gd"}]}, "list of texts"),
    ],
)
def test_bad_rules_are_refused(ask, fields, message):
    with pytest.raises(ValueError, match=message):
        ask("open", **fields)


@pytest.mark.parametrize("name", ["nesterov", "Heavy_Ball"])
def test_a_text_may_be_named_like_a_built_in_rule(ask, name):
    key = f"own {name}"
    text, usual = MINE.replace("mine", name), ["gd", "heavy-ball", "nesterov"]
    opened = ask("open", **ON_A_CURVE, rules=[MINE])
    scenario = ask("open", **opened, write={"text": text, "replacing": MINE})
    assert scenario["methods"] == ask("open", **ON_A_CURVE, rules=[text])["methods"]
    assert scenario["methods"] == [*usual, key]
    *built_in, own = ask("runs", **scenario)
    assert [run["label"] for run in built_in] == ["Plain descent", "Heavy ball", "Nesterov"]
    assert own["positions"][0][-1] == pytest.approx(by_hand(0.25), rel=1e-12)
    assert ask("open", **scenario, without=[text])["methods"] == usual

    lab = ravine.Lab(methods=[ravine.rule(text).with_settings(drag=0.5)], **ON_A_CURVE)
    lab.methods = [*lab.methods, *usual]
    assert lab.runs[key].positions[-1, 0] == pytest.approx(by_hand(0.5), rel=1e-12)


def test_a_notebook_puts_a_text_rule_in_the_scenario():
    rule = ravine.rule(MINE).with_settings(drag=0.5)
    lab = ravine.Lab(methods=["gd", rule], **ON_A_CURVE)
    assert lab.rules == [MINE]
    reopened = ravine.Lab(**json.loads(json.dumps(lab.scenario)))
    assert reopened.runs["mine"].positions[-1, 0] == pytest.approx(by_hand(0.5), rel=1e-12)

    other = MINE.replace("mine", "other")
    lab.methods = ["mine", ravine.rule(other)]
    assert (lab.rules, list(lab.runs)) == ([MINE, other], ["mine", "other"])
    lab.update(rules=[other], methods=["other"], drag=0.1)
    assert lab.runs["other"].positions[-1, 0] == pytest.approx(by_hand(0.1), rel=1e-12)


@pytest.mark.parametrize("name", ["nesterov", "adam", "muon"])
def test_a_copy_runs_as_its_original_does(ask, name):
    loss = {"objective": "beale"} if name != "muon" else {"network": {"hidden": [3, 3]}}
    scenario = ask("open", **loss, methods=[name], steps=12)
    for _ in range(2):
        scenario = ask("open", **scenario, begin=name)
    assert scenario["methods"] == [name, f"my_{name}", f"my_{name}_2"]
    original, *copies = ask("runs", **scenario)
    assert original["label"] == ALL_RULES[name].label
    for copy in copies:
        np.testing.assert_allclose(copy["losses"], original["losses"], rtol=1e-9)


def test_an_edit_keeps_the_settings_that_the_text_still_has(ask):
    scenario = ask("open", **ON_A_CURVE, rules=[MINE], methods=["mine", "gd"])
    scenario = ask("open", **scenario | {"own": {"mine": {"drag": 0.5, "lr": 0.2}}}, add="mine")

    def edit(old, new):
        (text,) = scenario["rules"]
        return ask("open", **scenario, write={"text": text.replace(old, new), "replacing": text})

    renamed = edit("mine", "yours")
    assert renamed["methods"] == ["yours", "gd", "yours, 2"]
    assert renamed["own"]["yours"] == {"drag": 0.5, "lr": 0.2}
    assert renamed["own"]["yours, 2"]["method"] == "yours"
    assert edit("drag", "friction")["own"]["mine"] == {"lr": 0.2}
    assert edit("0.25", "0.3")["own"]["mine"] == {"lr": 0.2}
    assert edit("momentum,", "momentum=0.7,")["own"]["mine"]["momentum"] == 0.7
    with pytest.raises(ValueError, match="Give `more` a value"):
        edit("momentum,", "momentum, more,")


def test_an_edit_is_tried_before_it_is_taken(ask, mistake_in):
    scenario = ask("open", **ON_A_CURVE, rules=[MINE])
    write = {"text": LATE, "replacing": MINE}
    assert mistake_in("open", scenario | {"write": write})["line"] == 2
    short = scenario | {"steps": 50, "updates": 50}
    assert ask("open", **short, write=write)["rules"] == [LATE]


def test_a_rule_is_not_blamed_for_updates_beyond_its_run(ask):
    climbing = ON_A_CURVE | {"lr": 1.1, "steps": 50}
    (run,) = ask("runs", **climbing, rules=[LATE], methods=["mine"])
    assert "uphill" in run["alarm"]


@pytest.mark.parametrize("change", [{"objective": "x^4"}, {"objective": "network"}])
def test_a_rule_goes_along_to_another_loss(ask, change):
    previous = ask("open", **ON_A_CURVE, rules=[MINE], methods=["mine"])
    changed = ask("open", previous=previous, **change)
    assert (changed["rules"], changed["methods"]) == ([MINE], ["mine"])


def test_a_link_opens_without_the_text_that_cannot_be_read(ask, mistake_in):
    broken = "def broken(x, gradient, state, lr):\n    return x.tofile"
    own = {"label": {"method": "broken"}}
    link = {"objective": "beale", "rules": [broken, MINE], "methods": ["label", "mine"], "own": own}
    mistake = mistake_in("open", link)
    assert (mistake["text"], mistake["line"]) == (broken, 2)
    opened = ask("open", **link, without=[broken])
    assert (opened["rules"], opened["methods"]) == ([MINE], ["mine"])


def test_each_view_follows_an_edit_and_a_sweep_names_the_rule(ask, mistake_in):
    def final_losses(text):
        return ask("maps", **ON_A_CURVE, rules=[text], methods=["mine"])["maps"][0]["losses"]

    assert not np.array_equal(final_losses(MINE), final_losses(MINE.replace("1 -", "1 +")), True)
    for name, fields in ask("catalog")["depends"].items():
        assert ("rules" in fields) == bool({"methods", "mapped"} & {*fields}), name

    text = LATE.replace("step == 57", "lr > 0.5")
    scenario = ask("open", **ON_A_CURVE, rules=[MINE.replace("mine", "fine"), text])
    mistake = mistake_in("coarse_maps", scenario)
    assert (mistake["text"], mistake["line"]) == (text, 2)


def test_a_rule_that_takes_too_long_is_refused(ask, monkeypatch):
    settings = ON_A_CURVE | {"rules": [LATE], "steps": 50}
    assert ask("runs", **settings)[-1]["steps"] == 50
    monkeypatch.setattr(workbench_module, "RULE_SECONDS", 0)
    with pytest.raises(ValueError, match="Line 1 of mine: The rule takes too long"):
        ask("runs", **settings)


@pytest.mark.parametrize("comment", ["plain", "''' + str(1/0) + '''", "coding: utf-7 \\N \\"])
def test_exported_code_holds_the_text_as_text(ask, comment):
    text = f"# {comment}\n{MINE}"
    programs = ask("code", **ON_A_CURVE, rules=[text], own={"mine": {"drag": 0.5}})["mine"]
    names = {}
    exec(compile("60".join(programs["Ravine"]).encode(), "program", "exec"), names)
    assert names["rule"].text == text
    assert names["run"].positions[-1, 0] == pytest.approx(by_hand(0.5), rel=1e-12)
    assert comment not in "".join(programs["PyTorch"])


def test_a_rule_with_no_trace_gets_a_coarse_map_of_basins(ask):
    twice = "def twice(x, gradient, state, lr): return x - lr * (gradient(x) + gradient(x)) / 2"
    fields = {"objective": "himmelblau", "lr": 0.01, "steps": 100, "rules": [twice]}
    basins = ask("basins", **fields, methods=["gd", "twice"])
    assert len(basins["ends"]["twice"]) == 28 * 18
    assert set(basins["ends"]["twice"]) >= {0, 1, 2, 3}
    np.testing.assert_array_equal(basins["ends"]["twice"], basins["ends"]["gd"])


def test_adamw_and_its_copy_are_tuned_on_a_table_where_the_first_guess_overflows(ask):
    scenario = ask("open", **ask("open", lesson="table", methods=["adamw"]), begin="adamw")
    for run in ask("runs", **scenario):
        assert run["losses"][-1] < run["losses"][0]
