"""The programs for Ravine itself."""

from ravine.engine.fit.training import Settings as Setting
from ravine.lab.scene import Scene
from ravine.lab.views.code.problems import GIVEN_OBJECTIVE, UPDATES, call, literals, table_call
from ravine.objectives import Formula
from ravine.rules import Rule


def run(scene: Scene, rule: Rule, setting: Setting, count: str) -> list[str]:
    s, typed = scene.scenario, isinstance(scene.objective, Formula)
    options: dict[str, object] = {"parameters": s.parameters} if s.parameters else {}
    options |= {"start": s.start, "method": rule.name, "lr": setting.lr}
    options |= {"momentum": setting.momentum} if rule.uses_momentum else {}
    options |= {"noise": s.noise, "seed": s.seed} if s.noise else {}
    first = repr(s.objective) if typed else "objective"
    return [
        "import ravine\n",
        count,
        *[GIVEN_OBJECTIVE] * (not typed),
        *call("run = ravine.run", first, literals(**options) | {"steps": "updates"}),
        'print("position", run.positions[-1].tolist())',
        'print("loss", run.losses[-1])',
    ]


def fit(scene: Scene, rule: Rule, settings: dict[str, Setting]) -> list[str]:
    """The whole race, so that its report is the page's. Nothing for settings that `fit` refuses."""
    s = scene.scenario
    if not s.table or any(one.lr == 0 or one.momentum == 1 for one in settings.values()):
        return []
    options = literals(
        methods=s.methods,
        lr={method: one.lr for method, one in settings.items()},
        momentum={method: one.momentum for method, one in settings.items()},
        batch_size=s.batch_size,
        seed=s.seed,
    )
    return [
        "import ravine\n",
        f"updates = {UPDATES}",
        *table_call(scene, s.table, "fit = ravine.fit", **options, steps="max(updates, 1)"),
        "print(fit)",
        f'print("loss", fit.runs["{rule.name}"].losses[-1 if updates else 0])',
    ]
