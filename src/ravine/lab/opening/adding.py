"""One more method in the race."""

from itertools import count
from typing import Any

from ravine.lab.model.methods import unshared
from ravine.lab.model.scene import Scene

_MOMENTA = (0.5, 0.9, 0.99, 0.7, 0.3, 0.95)


def with_method(scene: Scene, key: str) -> dict[str, Any]:
    """The fields that add a method to the race, or run it once more at another setting."""
    scenario = scene.scenario
    rule, own = scene.rule_of(key), dict(scenario.own.get(key, {}))
    if key in scenario.methods:
        twins = [one.settings for one in scene.methods.values() if one.rule.name == rule.name]
        own.setdefault("method", key)
        if rule.uses_momentum:
            own["momentum"] = _another_momentum([twin.get("momentum", 0.9) for twin in twins])
        elif lrs := [twin["lr"] for twin in twins if isinstance(twin.get("lr"), float)]:
            own["lr"] = min(lrs) / 2
        key = next(k for n in count(2) if (k := f"{rule.name}, {n}") not in scenario.own)
    elif rule.adaptive and not scene.tunes_each_method:
        own = unshared(rule, scene.problem) | own
    return {"methods": [*scenario.methods, key], "own": scenario.own | ({key: own} if own else {})}


def _another_momentum(taken: list[Any]) -> float:
    """One whose path can be told from the others': 1/(1 − μ) differs from theirs by a quarter."""
    gaps = [1 - momentum for momentum in taken if isinstance(momentum, float | int)]
    return next((m for m in _MOMENTA if not any(0.8 < gap / (1 - m) < 1.25 for gap in gaps)), 0)
