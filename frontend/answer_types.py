"""Writes the types of Python's answers as TypeScript, so that they are declared only once.

mypy checks that each view returns its type, and `deno check` that the page reads no other.
"""

import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from ravine.lab.homework.verdict import Verdict
from ravine.lab.homework.work import HandIn
from ravine.lab.kinds.listed import KINDS
from ravine.lab.kinds.table.reading import FileContents
from ravine.lab.model.scenario import Scenario
from ravine.lab.model.wire import Bytes, InTypeScript
from ravine.lab.opening.catalog import Catalog
from ravine.lab.views.registry import VIEWS

TARGET = Path(__file__).parent / "src" / "model" / "declared.ts"
HEAD = """// Written by frontend/answer_types.py. The comments are on the Python types.
import type { Palette, Text } from "./answers.ts";
import type { Field } from "./scenario.ts";
"""
OTHER_REQUESTS = {
    "catalog": Catalog,
    "open": Scenario,
    "file": str,
    "font": Bytes,
    "columns": FileContents,
    "replay": str,
    "check": Verdict,
    "work": HandIn,
}
PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", types.NoneType: "null"}


class Interfaces:
    def __init__(self) -> None:
        self.classes: dict[str, type] = {}
        self.texts: list[str] = []

    def of(self, hint: Any) -> str:
        """The type in TypeScript. Any class in it gets an interface."""
        origin, args = get_origin(hint), get_args(hint)
        if origin is Annotated:
            stated = [note.text for note in args if isinstance(note, InTypeScript)]
            return stated[0] if stated else self.of(args[0])
        if origin is NotRequired:
            return self.of(args[0])
        if origin in (typing.Union, types.UnionType):
            return " | ".join(dict.fromkeys(map(self.of, args)))
        if origin is Literal:
            return " | ".join(map(repr, args))
        if origin is list or (origin is tuple and args[-1] is ...):
            return f"Array<{self.of(args[0])}>"
        if origin is tuple:
            return f"[{', '.join(map(self.of, args))}]"
        if origin is dict:
            return f"Record<string, {self.of(args[1])}>"
        if hint in PLAIN:
            return PLAIN[hint]
        if hint.__name__ not in self.classes:
            self.classes[hint.__name__] = hint
            self.add(hint.__name__, fields_of(hint))
        assert self.classes[hint.__name__] is hint, f"Two types are called {hint.__name__}."
        return str(hint.__name__)

    def add(self, name: str, fields: dict[str, Any]) -> None:
        lines = []
        for field, hint in fields.items():
            mark = "?" if get_origin(hint) is NotRequired else ""
            lines.append(f"  {field}{mark}: {self.of(hint)};\n")
        self.texts.append(f"export interface {name} {{\n{''.join(lines)}}}\n")


def fields_of(record: Any) -> dict[str, Any]:
    """Of a TypedDict or a pydantic model."""
    hints = get_type_hints(record, include_extras=True)
    if typing.is_typeddict(record):
        return hints
    assert issubclass(record, BaseModel), f"{record} cannot be sent to the page."
    computed = {name: field.return_type for name, field in record.model_computed_fields.items()}
    sent = [name for name, field in record.model_fields.items() if not field.exclude]
    return {name: hints[name] for name in sent} | computed


def answers_in(hint: Any) -> list[Any]:
    """What a view with this return type can answer. A generator's None is no answer."""
    if get_origin(hint) in (Iterator, typing.Union, types.UnionType):
        return [answer for part in get_args(hint) for answer in answers_in(part)]
    return [] if hint is types.NoneType else [hint]


def write() -> None:
    answers: dict[str, Any] = dict(OTHER_REQUESTS)
    for name, view in VIEWS.items():
        functions = filter(None, [view.compute, *(kind.kind_views.get(name) for kind in KINDS)])
        returned = [get_type_hints(f, include_extras=True)["return"] for f in functions]
        possible = tuple(answer for hint in returned for answer in answers_in(hint))
        answers[name] = typing.Union[possible]  # noqa: UP007
    interfaces = Interfaces()
    interfaces.add("Answers", answers)
    TARGET.write_text("\n".join([HEAD, *interfaces.texts]), encoding="utf-8")


if __name__ == "__main__":
    write()
