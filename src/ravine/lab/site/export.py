"""A course as a static site. `frontend/src/hosts/site/` reads what this writes."""

import hashlib
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ravine.engine.pieces import finished
from ravine.lab import page, wire
from ravine.lab.lessons import Course
from ravine.lab.opening import complete
from ravine.lab.site import folder, licences, packing
from ravine.lab.site.toolchain import Toolchain
from ravine.lab.workbench import Workbench, catalog
from ravine.wording import counted


class _Files(dict[str, bytes]):
    def add(self, data: bytes, extension: str = "bin") -> str:
        """Named by its content, a file can be cached for ever. A gzipped one is not named .gz,
        since some hosts would then have the browser unzip it, and others not."""
        name = f"{folder.FILES}/{hashlib.sha256(data).hexdigest()[:16]}.{extension}"
        self[name] = data
        return name


def export(course: Course, target: Path, say: Callable[[str], None] = lambda _: None) -> int:
    """Writes the site, and returns the bytes of code that a visitor downloads."""
    folder.check(target)
    files = _Files()
    script = packing.compressed(page.bundle().encode())
    worker = files.add(page.bundle("worker").encode(), "js")
    tools = Toolchain(say)
    # Other processes do the compiling, so the lessons can be run meanwhile.
    with ThreadPoolExecutor(1) as thread:
        packs = thread.submit(lambda: packing.runtime(tools, say) | {"lab": packing.lab(tools)})
        say(f"Running {counted(len(course.order), 'lesson')}, to save the answers.")
        saved = _saved(course, files)
    # The worker puts the script into replays, and takes the course as it was checked.
    parts = packs.result() | {"script": script, "course": packing.compressed(pickle.dumps(course))}
    python = {name: (files.add(data), len(data)) for name, data in parts.items()}
    site = saved | {"worker": worker, "python": python, "files": list(files)}
    files["offline.js"] = page.bundle("offline").encode()
    files["licences.txt"] = licences.notice(tools).encode("utf-8-sig")  # No host need say so.
    files[folder.INDEX] = page.site(course.name, files.add(script), site).encode()
    folder.write(target, files)
    return sum(size for _, size in python.values())


def _saved(course: Course, files: _Files) -> dict[str, object]:
    """As in a replay, but for every lesson, and with each reply in a file of its own."""
    workbench, scenes = Workbench(course), []
    texts: dict[str, int] = {}
    for lesson in course.order:
        opening = {"lesson": lesson}
        scenario = complete(opening, workbench.losses, course)
        saved: dict[str, Any] = finished(workbench.saving(scenario))
        names = [files.add(packing.compressed(text.encode())) for text in saved["texts"]]
        places = [texts.setdefault(name, len(texts)) for name in names]
        for scene in saved["scenes"]:
            replies = {kind: places[place] for kind, place in scene["replies"].items()}
            scenes.append(scene | {"asked": scene["asked"] or opening, "replies": replies})
    home, described = complete({}, workbench.losses, course).lesson, wire.answer(catalog(course))
    return {"catalog": described, "home": home, "scenes": scenes, "texts": list(texts)}
