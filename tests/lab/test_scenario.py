import pytest

from ravine.objectives import BUILT_IN


def test_the_lab_opens_on_the_worked_example(ask):
    scenario = ask("open")
    assert scenario["lesson"] == "lookahead"
    settings = [scenario[name] for name in ("parameters", "lr", "momentum", "updates", "start")]
    assert settings == [{"a": 1}, 0.25, 0.5, 0, [2]]


@pytest.mark.parametrize(
    "lesson", ["lookahead", "limit-cycle", "rare-features", "explore", "table"]
)
def test_a_complete_scenario_opens_unchanged(ask, lesson):
    scenario = ask("open", lesson=lesson)
    assert ask("open", **scenario) == scenario


@pytest.mark.parametrize("objective", [*BUILT_IN, "(x - 300)^2 + y^2", "ln(x) + 1/x", "1/x", "-x"])
def test_any_loss_opens_with_its_start_in_view(ask, objective):
    scenario = ask("open", objective=objective)
    assert scenario["lesson"] == "explore"
    for (low, high), start in zip(scenario["view"], scenario["start"], strict=False):
        assert low < start < high


def test_a_lesson_gives_way_to_another_loss(ask):
    scenario = ask("open", lesson="lookahead", objective="himmelblau")
    assert (scenario["lesson"], len(scenario["start"])) == ("explore", 2)


@pytest.mark.parametrize(
    ("settings", "parameters", "dimension"),
    [
        ({"objective": "a x² + k y²"}, {"a": 1, "k": 1}, 2),
        ({"objective": "p^2 + q^2"}, {}, 2),
        ({"objective": "a x²", "parameters": {}}, {}, 2),
        ({"objective": "a x²", "start": [1, 2]}, {}, 2),
        ({"objective": "a x²", "start": 3}, {"a": 1}, 1),
        ({"objective": "Rosenbrock", "start": [0, 0, 0, 0]}, {"b": 100}, 4),
    ],
)
def test_letters_that_are_not_coordinates_get_sliders(ask, settings, parameters, dimension):
    scenario = ask("open", **settings)
    assert (scenario["parameters"], len(scenario["start"])) == (parameters, dimension)


def test_editing_a_formula_keeps_its_start_and_parameters(ask):
    before = ask("open", objective="a x²", parameters={"a": 3}, start=-4)
    after = ask("open", objective="a x² + b x", previous=before)
    assert (after["parameters"], after["start"]) == ({"a": 3, "b": 1}, [-4])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr": -1}, "lr: .* greater than or equal to 0"),
        ({"lr": float("nan")}, "lr: .* finite"),
        ({"momentum": 1.5}, "momentum: .* less than or equal to 1"),
        ({"steps": 10**9}, "steps: .* 20000"),
        ({"steps": 5, "updates": 6}, "more than steps"),
        ({"methods": ["nestrov"]}, "Did you mean 'nesterov'"),
        ({"methods": []}, "methods: .* at least 1"),
        ({"lesson": "sadle"}, "Did you mean 'saddle'"),
        ({"momentun": 0.5}, "no setting 'momentun'. Did you mean 'momentum'"),
        ({"start": [1, 2]}, "start has 2"),
        ({"objective": "beale", "axes": [0, 2]}, "axes must be 2 different"),
        ({"view": [[1, 1], [0, 1]]}, "from a lower number"),
        ({"objective": "9^9^9^9 + x"}, "at most 10,000"),
        ({"objective": "python:1"}, "Python function"),
        ({"table": {"file": "/etc/hosts", "target": "a"}}, "Drop the file in again"),
        ({"objective": "rastrigin", "start": [1] * 100, "steps": 20_000}, "steps × coordinates"),
        ({"methods": "adam", "own": {}, "momentum": 1}, "below 1 for Adam"),
        ({"version": 2}, "format"),
    ],
)
def test_bad_settings_get_one_plain_message(ask, settings, message):
    with pytest.raises(ValueError, match=message) as refusal:
        ask("open", **settings)
    assert "\n" not in str(refusal.value)
