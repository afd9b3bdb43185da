"""The kinds of value that the parts of a lesson share: texts, labels, numbers and questions."""

import hashlib
import json
import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    computed_field,
)

from ravine import checks
from ravine.engine.schedule import is_schedule
from ravine.lab.lessons import prose
from ravine.lab.lessons.prose import Typeset, TypesetLabel
from ravine.lab.model.scenario import Model
from ravine.lab.model.wire import InTypeScript
from ravine.objectives import constant


def one_of(kind: str, known: Collection[str], name: str) -> str:
    if name not in known:
        raise ValueError(
            f"Unknown {kind} {name!r:.60}.{checks.suggestion(name, known)} "
            f"The {kind}s are {', '.join(known)}."
        )
    return name


def _prose(text: str, info: ValidationInfo) -> Typeset:
    # Imported here, since a site's Python has the lessons ready typeset and lacks these libraries.
    from ravine.lab.lessons import typesetting

    is_markdown = info.context and info.context["version"] >= 2
    typeset = typesetting.markdown if is_markdown else typesetting.words_and_maths
    return Typeset.of(text, typeset(text))


def _label(text: str) -> TypesetLabel:
    from ravine.lab.lessons import typesetting

    nodes = typesetting.words_and_maths(re.sub(r"\n\s*\n", " ", text))
    return TypesetLabel.of(prose.plain(nodes), nodes)


def with_numbers(value: Any) -> Any:
    """With each text such as "1/9" worked out, in lists and tables too."""
    if isinstance(value, list):
        return [with_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: item if key == "method" else with_numbers(item) for key, item in value.items()}
    if isinstance(value, str) and not is_schedule(value):
        try:
            return float(constant(value))
        except (ValueError, OverflowError):
            raise ValueError(f'{value!r:.60} is not a number, such as 0.1 or "1/9"') from None
    return value


Prose = Annotated[
    str,
    Field(max_length=5000),
    AfterValidator(_prose),
    PlainSerializer(lambda text: text.nodes if text else [], Any),
    InTypeScript("Text"),
]
Label = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_label)]
Number = Annotated[float, BeforeValidator(with_numbers)]


class Question(Model):
    """Something that a student answers, and that their saved work has to find again."""

    ask: Prose

    @computed_field(return_type=str)  # type: ignore[prop-decorator]
    @property
    def words(self) -> str:
        """`ask` as it was typed, on one line."""
        return " ".join(self.ask.split())


def digest(*parts: object) -> str:
    """A short name for these values. Saved work holds it, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]
