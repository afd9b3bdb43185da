"""The fields of an exercise. Those that hold its answer are never sent to the page."""

from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import Field, computed_field, model_validator

from ravine import rules
from ravine.lab.lessons.fields import Number, Question, digest
from ravine.lab.model.scenario import MAX_STEPS, Model

Kind = Literal["rule", "goal", "number", "text"]
DEFAULT_TOLERANCE = 0.01


def starting_rule(same_as: str) -> str:
    """Plain descent. It has the parameters of the rule asked for, which no student could guess."""
    parameters, body = ["lr", "momentum"], "return x - lr * gradient(x)"
    # A mistake in `same_as` is reported when the exercise is vetted.
    with suppress(ValueError):
        model = rules.rule(same_as) if "(" in same_as else rules.get(same_as)
        taken = {"loss": model.takes_loss, "step": model.takes_step, "lr": True}
        taken["momentum"] = model.uses_momentum
        parameters = [name for name, is_taken in taken.items() if is_taken]
        for name, value in model.extra_settings.items():
            if value:
                parameters.append(f"{name}={value}".replace("e-0", "e-"))
        if model.name == "gd":
            body = "g = gradient(x)\n    return x"
    return f"def mine(x, gradient, state, {', '.join(parameters)}):\n    {body}\n"


class Goal(Model):
    below: Number
    within: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    method: str | None = None
    """The one whose run counts. Otherwise any will do, or on a formula a student's own rule."""


class Exercise(Question):
    name: Annotated[str | None, Field(min_length=1, max_length=60, exclude=True)] = None
    rule: str | None = None
    """The text that a student starts from."""
    same_as: Annotated[str | None, Field(min_length=1, exclude=True)] = None
    goal: Goal | None = None
    number: Annotated[Number | None, Field(exclude=True)] = None
    tolerance: Annotated[Number, Field(ge=0, lt=1, exclude=True)] = DEFAULT_TOLERANCE
    secret: bool = False

    @computed_field(return_type=Kind)  # type: ignore[prop-decorator]
    @property
    def kind(self) -> Kind:
        if self.same_as is not None:
            return "rule"
        if self.goal:
            return "goal"
        return "text" if self.number is None else "number"

    @computed_field(return_type=str)  # type: ignore[prop-decorator]
    @property
    def key(self) -> str:
        """It depends on no answer, which could otherwise be guessed from it."""
        return self.name or digest(self.words, self.kind)

    @model_validator(mode="before")
    @classmethod
    def _with_starting_rule(cls, data: object) -> object:
        if isinstance(data, dict) and "same_as" in data:
            in_sight = "" if data.get("secret") else str(data["same_as"])
            return {"rule": starting_rule(in_sight)} | data
        return data

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        kinds = [name for name in ("same_as", "goal", "number") if getattr(self, name) is not None]
        if len(kinds) > 1:
            raise ValueError(f"It has both `{kinds[0]}` and `{kinds[1]}`. Make two exercises of it")
        if self.rule is not None and self.kind not in ("rule", "goal"):
            raise ValueError("A `rule` needs `same_as` or `goal`, to say when it is right")
        if "tolerance" in self.model_fields_set and self.kind != "number":
            raise ValueError("A `tolerance` needs a `number`")
        return self

    def without_secret(self) -> Self:
        """If it is secret, an exercise that is asked in the same way and has a blank answer."""
        if not self.secret:
            return self
        blanks: dict[str, dict[str, object]] = {
            "rule": {"same_as": ""},
            "number": {"number": 0.0, "tolerance": 0.0},
        }
        return self.model_copy(update=blanks.get(self.kind))
