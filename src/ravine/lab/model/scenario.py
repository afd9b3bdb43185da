"""A scenario: everything on screen, as one validated value. Links and notebooks store it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ravine import checks
from ravine.engine import limits
from ravine.lab.model import texts
from ravine.lab.model.messages import explained
from ravine.lab.model.methods import is_schedule, with_method_keys
from ravine.lab.model.wire import InTypeScript

MAX_STEPS = 20_000
MAX_COORDINATES = 1_001
MAX_STORED_VALUES = 1_000_000
MAX_PARAMETERS = 50
MAX_METHODS = 20
MAX_TEXT = 200
NETWORK = "network"
"""The `objective` of a scenario whose `network` says which."""


def _listed(value: object) -> object:
    """A lone number or name stands for a list of one."""
    return np.array(value, dtype=object, ndmin=1).tolist()


def _distinct(methods: list[str]) -> list[str]:
    if twice := next((key for key in methods if methods.count(key) > 1), None):
        raise ValueError(
            f"{twice} is listed twice. Give each a label and its own settings, as in "
            "{'slow': {'method': 'gd', 'lr': 0.01}, ...}"
        )
    return methods


def _or_schedule(number: TypeAdapter[float]) -> PlainValidator:
    def validated(value: object) -> float | str:
        typed = isinstance(value, str) and len(value) <= MAX_TEXT and is_schedule(value)
        return str(value).strip() if typed else number.validate_python(value)

    return PlainValidator(validated)


def _constant(value: Any) -> int | float:
    if is_schedule(value):
        raise ValueError("in the lab, only lr and momentum follow a schedule")
    return value if type(value) is int else checks.finite("it", value)


def _spanning(ends: tuple[float, float]) -> tuple[float, float]:
    if not 1e-200 < ends[1] - ends[0] < 1e200:
        raise ValueError(
            "each range must run from a lower number to a higher one, 1e-200 to 1e200 away"
        )
    return ends


Setting = float | str
"""A number, or for the step size and momentum, a schedule's text."""
Notation = Literal["mu", "gamma"]
"""v ← μv − ηg, x ← x + v; or v ← γv + ηg, w ← w − v."""
Key = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
StepSize = Annotated[float | str, _or_schedule(TypeAdapter(Annotated[FiniteFloat, Field(ge=0)]))]
Momentum = Annotated[
    float | str, _or_schedule(TypeAdapter(Annotated[FiniteFloat, Field(ge=0, le=1)]))
]
Range = Annotated[tuple[float, float], AfterValidator(_spanning)]
Start = Annotated[
    list[float], Field(min_length=1, max_length=MAX_COORDINATES), BeforeValidator(_listed)
]
Methods = Annotated[
    list[Key],
    Field(min_length=1, max_length=MAX_METHODS),
    BeforeValidator(_listed),
    AfterValidator(_distinct),
]
RuleTexts = Annotated[
    list[str],
    Field(max_length=texts.MAX_RULES),
    BeforeValidator(texts.listed),
    AfterValidator(texts.within_limit),
]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, data: object) -> Self:
        """Validate, with the first fault as one plain message."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        message = explained(fault)
        if fault["type"] == "extra_forbidden":
            hint = checks.suggestion(place, cls.model_fields)
            raise ValueError(f"The lab has no setting {place!r:.60}.{hint}")
        raise ValueError(f"{place:.60}: {message}." if place else f"{message}.")


class _Own(Model):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[int | float, PlainValidator(_constant)]]

    method: Key | None = None
    lr: StepSize | None = None
    momentum: Momentum | None = None


OwnSettings = Annotated[
    dict[str, Any],
    AfterValidator(lambda own: _Own.model_validate(own).model_dump(exclude_none=True)),
    InTypeScript("Record<string, number | string>"),
]


class TableFile(Model):
    file: str
    """`houses`, or the digest of a file that was dropped in."""
    name: Annotated[str, Field(max_length=255)] = ""
    sheet: str | None = None


class TableChoice(TableFile):
    target: str
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `ravine.fit` that say how the file is read."""
        fields = {"sheet", "decimal", "missing"}
        return self.model_dump(mode="json", include=fields, exclude_defaults=True)


class NetworkChoice(Model):
    """The arguments of `ravine.network`, but for the seed, which is the scenario's."""

    data: str = "spirals"
    hidden: Annotated[tuple[int, ...], BeforeValidator(_listed)] = (16, 16)
    activation: str = "tanh"
    label_noise: Annotated[float, Field(ge=0, le=0.5)] = 0
    points: Annotated[int, Field(ge=2, le=500)] = 200
    data_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


LOSS = ("lesson", "objective", "table", "network", "parameters")
"""The fields that decide the loss. A kind's own field must be here, or the cache overlooks it."""


class Draft(Model):
    """A scenario in which what is None is still to be chosen. See `opening.completing`."""

    version: Literal[1] = 1
    lesson: str | None = None
    objective: str | None = None
    """A built-in name or a formula. A table, if there is one, takes its place."""
    table: TableChoice | None = None
    network: NetworkChoice | None = None
    parameters: Annotated[dict[str, float], Field(max_length=MAX_PARAMETERS)] | None = None
    start: Start | None = None
    methods: Methods = ["gd", "heavy-ball", "nesterov"]
    rules: RuleTexts = []
    """Rules as text. `methods` names each by its function's name."""
    lr: StepSize | None = None
    momentum: Momentum | None = None
    own: dict[Key, OwnSettings] | None = None
    """By key: the settings that a method does not share, and for a label, its `method`."""
    tuned: bool = False
    """On a quadratic bowl: what is not a method's own is theory's best for it."""
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None
    noise: Annotated[float, Field(ge=0)] = 0
    batch_size: Annotated[int, Field(ge=1, le=10**9)] = 32
    """For a table or a network. From the number of rows up, every step reads them all.
    Other losses ignore it: a link of version 1 always has a number here."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    updates: Annotated[int, Field(ge=0, le=MAX_STEPS)] | None = None
    """How many of the steps are on screen."""
    view: tuple[Range, Range] | None = None
    """The ranges across and up. On a curve, up is the loss."""
    stretch: bool = False
    """Fill the picture with the view. Otherwise both axes have one scale, and more is shown."""
    axes: Annotated[list[int], Field(min_length=1, max_length=2)] | None = None
    """The coordinates on screen."""
    log_log: bool = False
    """Whether the loss is charted against logarithmic updates."""
    by_gradient_calls: bool = True
    """Whether it is charted against gradient calls, where a method's differ from its updates."""
    bound: Annotated[list[Key], BeforeValidator(_listed)] = []
    """Formulas in the update k, to draw in that chart."""
    parts: bool = False
    torch: bool = False
    notation: Notation | None = None
    surface: bool = False
    camera: tuple[float, Annotated[float, Field(ge=5, le=90)]] = (20, 38)
    """Yaw and pitch in degrees."""

    @model_validator(mode="before")
    @classmethod
    def _understood(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        if data.get("version", 1) != 1:
            raise ValueError("This scenario is in a format that this Ravine does not know")
        return with_method_keys(data)

    @property
    def loss(self) -> TableChoice | str | None:
        """What names its loss, if anything does. A `network` is enough to ask for one."""
        return self.table or self.objective or (NETWORK if self.network else None)


class Scenario(Draft):
    """Here None stands for what the loss has no use for."""

    lesson: str
    objective: str | None
    parameters: Annotated[dict[str, float], Field(max_length=MAX_PARAMETERS)]
    start: Start | None
    """None if the loss shows no coordinates, and has its own start or draws one from the seed."""
    lr: StepSize | None
    momentum: Momentum | None
    """None if the methods share no setting."""
    own: dict[Key, OwnSettings]
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    updates: Annotated[int, Field(ge=0, le=MAX_STEPS)]
    view: tuple[Range, Range] | None
    axes: list[int] | None
    """None if no coordinates are shown."""
    notation: Notation = "mu"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.start and self.axes is not None:
            check_axes(self.axes, len(self.start))
            stored = self.steps * len(self.start)
            limits.check("steps × coordinates", stored, MAX_STORED_VALUES, "Take fewer steps.")
        if self.updates > self.steps:
            raise ValueError(f"updates ({self.updates}) is more than steps ({self.steps})")
        return self


def check_axes(axes: list[int], dimension: int) -> None:
    count = min(2, dimension)
    if len(axes) != count or len(set(axes) & set(range(dimension))) != count:
        raise ValueError(f"axes must be {count} different coordinate(s) out of {dimension}.")
