"""Replies as text. Arrays travel as base64 float64, so every bit survives, NaN and ∞ included."""

import base64
import json
import math
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ravine.lab.losses import MissingFile
from ravine.objectives.formula import FormulaError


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


class Partial(NamedTuple):
    """An answer so far. To ask again is to get more of it."""

    value: object


def answer(value: object) -> str:
    if isinstance(value, Partial):
        return json.dumps({"answer": _plain(value.value), "more": True}, allow_nan=False)
    return json.dumps({"answer": _plain(value)}, allow_nan=False)


def refusal(error: Exception) -> str:
    if isinstance(error, FormulaError):
        return json.dumps({"error": error.summary, "span": [error.start, error.end]})
    if isinstance(error, MissingFile):
        return json.dumps({"error": str(error), "file": error.digest})
    return json.dumps({"error": str(error)})
