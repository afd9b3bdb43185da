"""What a check says of an answer."""

from typing import TypedDict


class Verdict(TypedDict):
    is_right: bool | None
    """None if it is not marked: it is empty, free text, or kept secret."""
    message: str
    line: int | None
    """Of the student's rule, where the mistake is."""


def right(message: str) -> Verdict:
    return {"is_right": True, "message": message, "line": None}


def wrong(message: str, line: int | None = None) -> Verdict:
    return {"is_right": False, "message": message, "line": line}


def unmarked(message: str) -> Verdict:
    return {"is_right": None, "message": message, "line": None}
