"""Finds the hand-ins among files and folders, and reads each with care: students made them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ravine.lab.homework import work

_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def find(paths: Iterable[Path]) -> list[Path]:
    """Each once, in the order of their names. What cannot be opened is listed, for its row."""
    found: dict[Path, Path] = {}
    for given in paths:
        path = given.expanduser()
        if not (path.exists() or path.is_symlink()):
            raise ValueError(f"There is no file or folder {path}.")
        # A link that the teacher names is followed. One that came in a download is not.
        for file in _within(path.resolve() if path.is_symlink() and path.exists() else path):
            found.setdefault(file.parent.resolve() / file.name, file)
    return list(found.values())


def _within(top: Path) -> Iterator[Path]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            if path.is_dir() and not path.is_symlink():
                waiting += sorted(filter(_is_no_clutter, path.iterdir()), reverse=True)
                continue
        except OSError:
            pass
        yield path


def _is_no_clutter(path: Path) -> bool:
    is_hidden = path.name.startswith(".") and path.suffix != ".json"
    return not (is_hidden or path.name.startswith("._") or path.name in _CLUTTER)


def read(path: Path) -> work.HandIn:
    try:
        if path.is_symlink():
            raise ValueError("It is a link, and is not followed.")
        if not path.is_file():
            raise ValueError("It is no ordinary file, or cannot be opened.")
        with path.open("rb") as file:
            data = file.read(work.MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"It cannot be opened: {error.strerror}.") from None
    if path.suffix.lower() == ".zip":
        raise ValueError("It is an archive. Unpack it, and mark again.")
    return work.read(data)
