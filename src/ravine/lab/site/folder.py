"""Putting a site in its folder: whole or not at all, and over nothing but an earlier site."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ravine.files import replacing
from ravine.lab.page import SITE_MARK

INDEX, FILES = "index.html", "files"
_NAMED_BY_CONTENT = re.compile(r"[0-9a-f]{16}\.(bin|js)")


def check(folder: Path) -> None:
    index = folder / INDEX
    ours = index.is_file() and SITE_MARK.encode() in index.read_bytes()
    if folder.exists() and not (ours or (folder.is_dir() and not any(folder.iterdir()))):
        raise ValueError(
            f"{folder} exists, and is not a site that Ravine exported, so it was left alone. "
            "Export to a new or empty folder."
        )


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """The index goes last. Until then the old one still has all its files, whose names stand for
    their content. What the user has added, such as .git or CNAME, stays."""
    check(folder)
    names = sorted(files, key=lambda name: (name == INDEX, not name.startswith(FILES)))
    added = [folder / name for name in (*names, FILES, "") if not (folder / name).exists()]
    try:
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        for name in names:
            with replacing(folder / name) as draft:
                draft.write_bytes(files[name])
    except BaseException:
        for path in filter(Path.exists, added):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
    for path in (folder / FILES).iterdir():
        if _NAMED_BY_CONTENT.fullmatch(path.name) and f"{FILES}/{path.name}" not in files:
            path.unlink()
