"""A course as a static site. `frontend/src/hosts/site/` reads what this writes."""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ravine.engine import threads
from ravine.engine.work import finish
from ravine.lab import page
from ravine.lab.lessons import Course
from ravine.lab.model import wire
from ravine.lab.opening.catalog import catalog
from ravine.lab.site import folder, licences, packing
from ravine.lab.site.toolchain import Toolchain
from ravine.lab.workbench import Workbench
from ravine.wording import counted


class _Files(dict[str, bytes]):
    """The site's files, by their paths within its folder."""

    def add(self, gzipped: bytes) -> str:
        """Adds a file to `files/`, and returns its path.

        The name does not end in .gz, since some hosts would then have the browser unzip it and
        others would not. Nor does a script's end in .js: some hosts serve those as plain text.
        """
        name = f"{folder.FILES}/{folder.name_by_content(gzipped)}.bin"
        self[name] = gzipped
        return name

    def add_text(self, text: str) -> str:
        return self.add(packing.compressed(text.encode()))


def export(course: Course, target: Path, say: Callable[[str], None] = lambda _: None) -> int:
    """Writes the site, and returns the bytes of code that a visitor downloads."""
    folder.check(target)
    course = course.without_secrets()
    files = _Files()
    script = files.add_text(page.bundle())
    worker = files.add_text(page.bundle("worker"))
    editor = files.add_text(page.bundle("editor"))
    tools = Toolchain(say)

    def pack_python() -> dict[str, bytes]:
        return packing.runtime(tools, say) | {"lab": packing.lab(tools)}

    # Other processes do the compiling, so the lessons can be run meanwhile.
    with ThreadPoolExecutor(1) as thread:
        packing_job = thread.submit(pack_python)
        say(f"Running {counted(len(course.order), 'lesson')}, to save the answers.")
        saved = _saved_answers(course, files)
        (parts,) = threads.results_of([packing_job])
    # The worker also needs the script and the font, to put into replays, and the checked course.
    parts["script"] = files[script]
    parts["font"] = packing.compressed(page.maths_font())
    parts["course"] = packing.compressed(pickle.dumps(course))
    python = {name: (files.add(data), len(data)) for name, data in parts.items()}
    site = saved | {"worker": worker, "editor": editor, "python": python, "files": list(files)}

    files[folder.SERVICE_WORKER] = page.bundle("offline").encode()
    # The byte-order mark tells a browser the encoding, even if the host does not.
    files[folder.LICENCES] = licences.notice(tools).encode("utf-8-sig")
    files[folder.INDEX] = page.site(course.name, script, site).encode()
    folder.write(target, files)
    return sum(len(data) for data in parts.values())


def _saved_answers(course: Course, files: _Files) -> dict[str, object]:
    """What a replay holds, but for every lesson, and with each reply in a file of its own.

    `texts` lists those files, and a scene's `replies` are positions in that list.
    """
    workbench = Workbench(course)
    scenes = []
    texts: list[str] = []
    for lesson in course.order:
        opening = {"lesson": lesson}
        saved = finish(workbench.saving(workbench.open(opening)))
        assert saved
        names = [files.add_text(text) for text in saved["texts"]]
        for name in names:
            if name not in texts:
                texts.append(name)
        for scene in saved["scenes"]:
            replies = {kind: texts.index(names[place]) for kind, place in scene["replies"].items()}
            scenes.append(scene | {"asked": scene["asked"] or opening, "replies": replies})
    return {
        "catalog": wire.answer(catalog(course)).text,
        "home": workbench.open({}).lesson,
        "scenes": scenes,
        "texts": texts,
    }
