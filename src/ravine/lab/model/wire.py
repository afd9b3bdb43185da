"""Replies as text. Arrays travel as base64 float64, so every bit survives, NaN and ∞ included.

An answer's type is a TypedDict beside the function that makes it. `frontend/answer_types.py`
writes those out as TypeScript. A lone float that is not finite travels as null, so where that can
happen its type is `float | None`.
"""

import base64
import json
import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ravine.lab.model.attachments import MissingFile
from ravine.lab.model.messages import for_the_page
from ravine.objectives import FormulaError
from ravine.objectives.objective import Floats
from ravine.rules.text import RuleTextError


class InTypeScript:
    """In an `Annotated`, the type that the page gets, where Python's does not tell."""

    def __init__(self, text: str) -> None:
        self.text = text


Column = Annotated[Floats, InTypeScript("Float64Array")]
Columns = Annotated[Floats, InTypeScript("Float64Array[]")]
"""The rows of a two-dimensional array."""
Bytes = Annotated[NDArray[np.int8], InTypeScript("Int8Array")]


class Reply(NamedTuple):
    is_good: bool
    text: str


def _plain(value: object) -> object:
    match value:
        case np.ndarray() if value.ndim == 1 and value.dtype == np.int8:
            return {"int8": base64.b64encode(value.tobytes()).decode()}
        case np.ndarray() if value.ndim == 1:
            return {"float64": base64.b64encode(value.astype("<f8").tobytes()).decode()}
        case np.ndarray() | list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case BaseModel():
            return value.model_dump(mode="json")
        case float() if not math.isfinite(value):
            return None
    return value


def answer(value: object, more: bool = False) -> Reply:
    """With `more`, it is an answer so far, and to ask again is to get more of it."""
    fields = {"answer": _plain(value)}
    if more:
        fields["more"] = True
    return Reply(True, json.dumps(fields, allow_nan=False))


def refusal(error: Exception) -> Reply:
    fields: dict[str, object] = {"error": for_the_page(str(error))}
    if isinstance(error, FormulaError):
        fields = {"error": error.summary, "span": [error.start, error.end]}
    elif isinstance(error, MissingFile):
        fields["file"] = error.digest
    elif isinstance(error, RuleTextError):
        mistake = {"line": error.line, "reason": error.reason, "text": error.text}
        fields = {"error": str(error), "mistake": mistake}
    return Reply(False, json.dumps(fields))
