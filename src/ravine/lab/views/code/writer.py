"""The parts of a program that depend on the loss. An adapter subclasses `LossWriter`."""

from collections.abc import Mapping
from typing import NamedTuple

from ravine.engine.schedule import is_schedule
from ravine.lab.model.scene import Scene
from ravine.lab.views import needs
from ravine.lab.views.code import traced
from ravine.lab.views.code.optimizers import RuleSettings
from ravine.rules import ALL_RULES, Rule

# Users' text enters a program only through repr, which never writes this character.
UPDATES = "\0"
ARRAY = {"torch": "torch.tensor", "jnp": "jnp.array"}
LOG_LOSS = {
    "torch": "torch.nn.functional.binary_cross_entropy_with_logits({})",
    "jnp": "optax.sigmoid_binary_cross_entropy({}).mean()",
}
PRINT_POSITION = 'print("position", position.tolist())'
PRINT_LOSS = 'print("loss", float(loss(position)))'
_GIVEN_OBJECTIVE = "# `objective` is the ravine.Objective that you gave the lab."

Keywords = dict[str, object]
"""Each value is source text."""


class Setup(NamedTuple):
    imports: list[str]
    lines: list[str]
    """They define `loss(p)`, and may read `updates`."""
    start: str
    batch: str = ""
    """What follows p in one step's call of `loss`."""
    gradient: str = ""
    """The gradient at p, for a loss that the library cannot differentiate."""
    printing: tuple[str, ...] = (PRINT_POSITION, PRINT_LOSS)


class LossWriter:
    """For an `Objective` that a notebook gave its lab, which a program can only call."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.scenario, self.problem = scene, scene.scenario, scene.problem

    def setup(self, module: str) -> Setup:
        """For a library whose arrays are those of `module`, which is torch or jnp."""
        loss, size = self.scene.objective, self.problem.batch_size
        imports, gradient = [], "objective.gradient(p.tolist())"
        lines = ["", _GIVEN_OBJECTIVE]
        if size or loss.snapshot_count:
            imports = ["import numpy as np"]
            drawing = f"batches({size}, " if size else "begin_training("
            lines.append(f"batches = objective.{drawing}seed={self.scenario.seed})")
            gradient = "objective.batch_gradients(np.array([p.tolist()]).T, next(batches))[:, 0]"
        lines += ["def loss(p):", "    return objective.value(p.tolist())", "", ""]
        printing = (PRINT_POSITION, PRINT_LOSS) if loss.shows_coordinates else (PRINT_LOSS,)
        gradient = f"{ARRAY[module]}({gradient})"
        return Setup(imports, lines, self.start(), gradient=gradient, printing=printing)

    def start(self) -> str:
        if self.scenario.start is not None:
            return repr(self.scenario.start)
        if needs.RANDOM_STARTS.is_met(self.scene):
            return f"objective.random_start({self.scenario.seed})"
        return "objective.preset.start"

    def loss_for_ravine(self) -> tuple[list[str], str, Keywords]:
        """The lines that make the loss, its name, and the keywords of `run` that go with it."""
        if self.scene.objective.snapshot_count:
            return [_GIVEN_OBJECTIVE], "objective", literals(seed=self.scenario.seed)
        return [_GIVEN_OBJECTIVE], "objective", {"start": self.start()}

    def printing_for_ravine(self, row: str) -> list[str]:
        loss, lines = self.scene.objective, []
        if loss.shows_coordinates:
            lines.append(f'print("position", run.positions[{row}].tolist())')
        lines.append(f'print("loss", run.losses[{row}])')
        return lines + [f"print({n!r}, run.metrics[{n!r}][{row}])" for n in loss.metric_names]

    def ravine_program(self, key: str, rules: Mapping[str, Rule], count: str) -> list[str]:
        """For the method with this key. `count` defines `updates`."""
        scenario, rule = self.scenario, rules[key]
        making, name, keywords = self.loss_for_ravine()
        definition, method = method_of(rule, "rule", scenario.steps)
        keywords |= method
        if scenario.noise:
            keywords |= literals(noise=scenario.noise, seed=scenario.seed)
        if self.problem.batch_size:
            keywords |= literals(batch_size=scenario.batch_size, seed=scenario.seed)
        # A schedule's shape depends on the length of the run.
        if any(is_schedule(rule.settings[setting]) for setting in rule.numeric):
            keywords["steps"], row = scenario.steps, "updates"
            if self.scene.objective.snapshot_count:
                row = "run.scored_steps <= updates][-1"
        else:
            keywords["steps"], row = "updates", "-1"
        running = call("run = ravine.run", name, keywords)
        return with_imports(count, *making, *definition, *running, *self.printing_for_ravine(row))

    def other_programs(
        self, rule: Rule, settings: RuleSettings, count: str
    ) -> dict[str, list[str]]:
        """By library, those that the usual training loop cannot make."""
        return {}


def call(function: str, first: str, keywords: Keywords) -> list[str]:
    arguments = [first, *(f"{name}={value}" for name, value in keywords.items())]
    return [f"{function}(", *(f"    {argument}," for argument in arguments), ")"]


def literals(**values: object) -> Keywords:
    return {name: repr(value) for name, value in values.items()}


def with_imports(*lines: str) -> list[str]:
    """Of a program for Ravine."""
    if any("np." in line for line in lines):
        return ["import numpy as np", "import ravine\n", *lines]
    return ["import ravine\n", *lines]


def method_of(rule: Rule, name: str, steps: int) -> tuple[list[str], Keywords]:
    """The lines that define a user's rule under this name, and the keywords that run it."""
    usual = ALL_RULES[rule.name].extra_settings if rule.built_in else {}
    keywords: Keywords = {"method": repr(rule.name) if rule.built_in else name}
    for key in rule.numeric if rule.trace else rule.settings:
        value = rule.settings[key]
        if key in rule.numeric and is_schedule(value) and not isinstance(value, str):
            keywords[key] = traced.values(value, steps)
        elif key not in usual or value != usual[key]:
            keywords[key] = repr(value)
    if rule.built_in:
        return [], keywords
    if rule.text:
        return [f"{name} = ravine.rule({_quoted(rule.text)})"], keywords
    if not rule.trace:
        remark = f"# `{name}` is your rule {rule.name!r}, whose arithmetic cannot be recorded."
        return [remark], keywords
    return ["\n\n@ravine.rule", *traced.rule_function(rule, name, "np"), "\n"], keywords


def _quoted(text: str) -> str:
    """A string that keeps its lines, if nothing in it could end it or be read as something else."""
    is_plain = text.replace("\n", "").isprintable() and not {"\\", "'"} & set(text)
    return f"'''\\\n{text}'''" if is_plain else repr(text)
