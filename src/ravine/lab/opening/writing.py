"""What the editor does to a scenario: it begins a rule, changes its text, or takes it out.

Each function gives the fields that change.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any

from ravine import rules
from ravine.lab.model import texts
from ravine.lab.model.attachments import is_attached
from ravine.lab.model.methods import SHARED, labelled, source_of, unshared
from ravine.lab.model.scenario import Draft, Model
from ravine.lab.model.scene import Scene
from ravine.rules import Rule
from ravine.rules.text import of_built_in

BLANK = """def mine(x, gradient, state, lr, momentum):
    # Return the next position. state.v starts at 0, and is kept between updates.
    state.v = -lr * gradient(x)
    return x + state.v
"""


class Edit(Model):
    text: str
    replacing: str | None = None
    """The text as it was. If the scenario lacks that, a rule of the same name is replaced."""
    shared: bool = False
    """Whether the sliders' step size and momentum hold, whatever defaults the text has."""


def with_new_rule(scene: Scene, original: str) -> dict[str, Any]:
    """One more rule in the race: `BLANK`, or a copy of this built-in rule at its settings."""
    scenario, text, own = scene.scenario, BLANK, {}
    if original:
        rule = rules.get(original)
        text, own = of_built_in(rule.name), scenario.own.get(rule.name, {})
        if rule.name not in scenario.methods and rule.adaptive and not scene.tunes_each_method:
            own = unshared(rule, scene.problem) | own
    usual, taken = texts.read(text).name, {*scene.written, *scenario.own}
    names = (usual if number == 1 else f"{usual}_{number}" for number in count(1))
    name = next(name for name in names if name not in taken)
    return {
        "rules": [*scenario.rules, text.replace(f"def {usual}(", f"def {name}(", 1)],
        "methods": [*scenario.methods, name],
        "own": scenario.own | ({name: own} if own else {}),
    }


def with_text(scene: Scene, edit: Edit) -> dict[str, Any]:
    """The rule's runs keep their places, and the settings that the new text still has."""
    scenario, new = scene.scenario, texts.read(edit.text)
    earlier = [rule for rule in scene.written.values() if rule.text == edit.replacing]
    old = earlier[0] if earlier else scene.written.get(new.name)
    _check_heading(new, old, scene)
    old_name = old.name if old else new.name

    def renamed(key: str) -> str:
        """A further run has a key such as "mine, 2"."""
        name, comma, number = key.partition(",")
        return new.name + comma + number if name == old_name else key

    own = {}
    for key, settings in scenario.own.items():
        if source_of(key, scenario.own) == old_name:
            settings = _still_taken(settings, new)
        own[renamed(key)] = settings
    own[new.name] = _following_defaults(own.get(new.name, {}), old, new, scene, edit.shared)
    keys = [*map(renamed, scenario.methods)]
    if all(source_of(key, own) != new.name for key in keys):
        keys.append(new.name)
    listed = [edit.text if rule is old else rule.text for rule in scene.written.values()]
    return {
        "rules": listed if old else [*listed, edit.text],
        "methods": keys,
        "own": {key: settings for key, settings in own.items() if settings},
    }


def _check_heading(new: Rule, old: Rule | None, scene: Scene) -> None:
    is_renamed = old is None or old.name != new.name
    if is_renamed and new.name in {*scene.written, *labelled(scene.scenario.own)}:
        reason = f"Another method is named `{new.name}`. Give this one another name."
        raise texts.mistake_in_heading(new, reason)
    for name in new.numeric:
        if name not in SHARED and new.settings[name] is None:
            reason = f"Give `{name}` a value to start from, as in `{name}=0.5`."
            raise texts.mistake_in_heading(new, reason)


def _still_taken(settings: Mapping[str, Any], new: Rule) -> dict[str, Any]:
    kept = {name: value for name, value in settings.items() if name in new.numeric}
    return kept | ({"method": new.name} if "method" in settings else {})


def _following_defaults(
    settings: Mapping[str, Any], old: Rule | None, new: Rule, scene: Scene, is_shared: bool
) -> dict[str, Any]:
    """A default that has just been typed counts, whatever a slider had set."""
    followed = dict(settings)
    for name in new.numeric:
        default = new.settings[name]
        if default == (old.settings.get(name) if old else None):
            continue
        followed.pop(name, None)
        if name in SHARED and not is_shared and default not in (None, scene.shared.get(name)):
            followed[name] = default
    return followed


def without_rules(draft: Draft, unwanted: list[str]) -> dict[str, Any]:
    """These texts need not be readable. Their runs are those that then name no rule."""
    left = [text for text in draft.rules if text not in unwanted]
    written, own = texts.by_name(left), draft.own or {}

    def is_known(key: str) -> bool:
        name = source_of(key, own)
        return name in written or is_attached(name) or texts.is_built_in(name)

    return {
        "rules": left,
        "methods": [*filter(is_known, draft.methods)] or None,
        "own": draft.own and {key: own[key] for key in own if is_known(key)},
    }
