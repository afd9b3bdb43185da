"""The run on screen as a whole program for Ravine, PyTorch, optax and Keras."""

from ravine.engine.fit import FitRun
from ravine.engine.fit.training import Settings as Setting
from ravine.engine.run import Run
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.lab.views.code import loops, optimizers, own
from ravine.lab.views.code.problems import UPDATES


def snippets(scene: Scene) -> dict[str, dict[str, list[str]]]:
    """By method, then by library. The page joins a program's pieces with the number of updates on
    screen, so that the code follows that slider even in a replay."""
    scenario = scene.scenario
    runs = tables.traces(scene) if scenario.table else scene.compare()
    settings = {key: Setting(run.lr, run.momentum) for key, run in runs.items()}

    def programs(key: str, run: Run | FitRun) -> dict[str, list[str]]:
        rule, setting = run.rule, settings[key]
        if (
            set(scenario.own.get(key, {})) - {"lr", "momentum"}
            or isinstance(run.lr, str)
            or isinstance(run.momentum, str)
        ):
            raise ValueError("There is no code yet for labels and schedules.")
        count = f"updates = {UPDATES}"
        if run.steps < scenario.steps:
            count = f"updates = min({UPDATES}, {run.steps})  # The run stops there: {run.outcome}."
        writers = loops.WRITERS if optimizers.is_known(rule) else {}
        written = {
            "Ravine": own.fit(scene, rule, settings)
            if scenario.table
            else own.run(scene, rule, setting, count),
            **{name: write(scene, rule, setting, count) for name, write in writers.items()},
        }
        return {k: "\n".join([*lines, ""]).split(UPDATES) for k, lines in written.items() if lines}

    return {method: programs(method, runs[method]) for method in scenario.methods}
