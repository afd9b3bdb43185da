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
    ValidationError,
    model_validator,
)

from ravine import checks, rules
from ravine.engine import limits
from ravine.engine.methods import check_settings

MAX_STEPS = 20_000
MAX_COORDINATES = 1_001
MAX_STORED_VALUES = 1_000_000
MAX_PARAMETERS = 50


def _listed(value: object) -> object:
    """A lone number or name stands for a list of one."""
    return np.array(value, dtype=object, ndmin=1).tolist()


def _distinct(methods: list[str]) -> list[str]:
    return list(dict.fromkeys(methods))


def _spanning(ends: tuple[float, float]) -> tuple[float, float]:
    if not 1e-200 < ends[1] - ends[0] < 1e200:
        raise ValueError(
            "each range must run from a lower number to a higher one, 1e-200 to 1e200 away"
        )
    return ends


Method = Annotated[str, AfterValidator(lambda name: rules.get(name).name)]
StepSize = Annotated[float, Field(ge=0)]
Momentum = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[float, float], AfterValidator(_spanning)]
Start = Annotated[
    list[float], Field(min_length=1, max_length=MAX_COORDINATES), BeforeValidator(_listed)
]
Methods = Annotated[
    list[Method], Field(min_length=1), BeforeValidator(_listed), AfterValidator(_distinct)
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
        message = fault["msg"].removeprefix("Value error, ").removesuffix(".")
        if fault["type"] == "extra_forbidden":
            hint = checks.suggestion(place, cls.model_fields)
            raise ValueError(f"The lab has no setting {place!r:.60}.{hint}")
        raise ValueError(f"{place:.60}: {message}." if place else f"{message}.")


class Setting(Model):
    lr: StepSize
    momentum: Momentum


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


class Draft(Model):
    """A scenario in which what is None is still to be chosen. See `opening.complete`."""

    version: Literal[1] = 1
    lesson: str | None = None
    objective: str | None = None
    """A built-in name or a formula. A table, if there is one, takes its place."""
    table: TableChoice | None = None
    parameters: Annotated[dict[str, float], Field(max_length=MAX_PARAMETERS)] | None = None
    start: Start | None = None
    methods: Methods = ["gd", "heavy-ball", "nesterov"]
    lr: StepSize | None = None
    momentum: Momentum | None = None
    own: dict[Method, Setting] | None = None
    """The settings of the methods that do not share `lr` and `momentum`."""
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None
    noise: Annotated[float, Field(ge=0)] = 0
    batch_size: Annotated[int, Field(ge=1, le=10**9)] = 32
    """For a table. From the number of rows up, every step reads them all."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    updates: Annotated[int, Field(ge=0, le=MAX_STEPS)] | None = None
    """How many of the steps are on screen."""
    view: tuple[Range, Range] | None = None
    """The ranges across and up. On a curve, up is the loss."""
    axes: Annotated[list[int], Field(min_length=1, max_length=2)] | None = None
    """The coordinates on screen."""
    parts: bool = False
    torch: bool = False
    surface: bool = False
    camera: tuple[float, Annotated[float, Field(ge=5, le=90)]] = (20, 38)
    """Yaw and pitch in degrees."""

    @model_validator(mode="before")
    @classmethod
    def _known_version(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("version", 1) != 1:
            raise ValueError("This scenario is in a format that this Ravine does not know")
        return data


class Scenario(Draft):
    lesson: str
    objective: str
    parameters: Annotated[dict[str, float], Field(max_length=MAX_PARAMETERS)]
    start: Start
    lr: StepSize
    momentum: Momentum
    own: dict[Method, Setting]
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    updates: Annotated[int, Field(ge=0, le=MAX_STEPS)]
    view: tuple[Range, Range]
    axes: list[int]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_axes(self.axes, len(self.start))
        for method in self.methods:
            check_settings(rules.get(method), momentum=self.setting(method).momentum)
        stored = self.steps * len(self.start)
        limits.check("steps × coordinates", stored, MAX_STORED_VALUES, "Take fewer steps.")
        if self.updates > self.steps:
            raise ValueError(f"updates ({self.updates}) is more than steps ({self.steps})")
        return self

    def setting(self, method: str) -> Setting:
        return self.own.get(method) or Setting(lr=self.lr, momentum=self.momentum)


def check_axes(axes: list[int], dimension: int) -> None:
    count = min(2, dimension)
    if len(axes) != count or len(set(axes) & set(range(dimension))) != count:
        raise ValueError(f"axes must be {count} different coordinate(s) out of {dimension}.")
