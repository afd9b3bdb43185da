"""The rules in docs/rules.md that take the loss or several gradients, read from that page."""

import re
from pathlib import Path

import numpy as np

import ravine

_PAGE = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
_NAMES = ("polyak", "backtracking", "conjugate", "sam")

TEXTS = {
    name: re.search(rf"@ravine.rule\ndef {name}\(.*?(?=```)", _PAGE, re.S)[0] for name in _NAMES
}
_namespace = {"np": np, "ravine": ravine, "__name__": __name__}
exec("\n".join(TEXTS.values()), _namespace)
EXAMPLES = {name: _namespace[name] for name in _NAMES}
