"""Keeps the results of whole training runs on disk."""

import functools
import json
from pathlib import Path

CACHE = Path(".benchmark_cache")


def remembered(function):
    """Delete CACHE to start afresh."""
    path = CACHE / f"{function.__name__}.jsonl"
    known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    @functools.wraps(function)
    def lookup(*arguments):
        key = json.dumps(arguments)
        if key not in known:
            known[key] = function(*arguments)
            CACHE.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(json.dumps([key, known[key]]) + "\n")
        return known[key]

    return lookup
