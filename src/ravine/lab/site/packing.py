"""The Python that a browser downloads: pruned, compiled, and packed into a few files."""

import gzip
import io
import json
import pickle
import shutil
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import ravine
from ravine.lab.lessons import BUILT_IN_COURSE
from ravine.lab.site.toolchain import PINS, Toolchain, cached

# These lists hold glob patterns for what is left out. With a list of what is kept, a new import
# would be likely to fail in the browser.
_UNUSED_LIBRARY = """
    __hello__ __phello__ _markupbase _pydatetime _pyio _pyrepl antigravity argparse bdb cProfile
    cmd compileall configparser doctest email filecmp fileinput ftplib getopt getpass gettext http
    imaplib mailbox mimetypes modulefinder multiprocessing netrc optparse pdb pickletools plistlib
    poplib profile pstats pty pyclbr pydoc rlcompleter sched shelve smtplib socketserver sqlite3
    symtable tabnanny tarfile this timeit trace tracemalloc tty unittest wave wsgiref xml xmlrpc
    webbrowser zipapp asyncio/proactor_events asyncio/tools asyncio/windows* concurrent/interpreters
    concurrent/futures/interpreter concurrent/futures/process ctypes/_aix ctypes/macholib
    html/parser importlib/metadata logging/config logging/handlers pyodide/console pyodide/http
    urllib/request **/__main__ encodings/cp[!14]* encodings/cp1[!2]* encodings/iso* encodings/mac*
    encodings/koi* encodings/euc* encodings/gb* encodings/big5* encodings/shift*
"""
_UNUSED_PACKAGES = """
    bin *.dist-info **/tests **/LICENSE* **/*.pyi **/*.pxd **/*.txt **/*.rst numpy/_core/include
    numpy/_core/lib numpy/_core/*_tests.* numpy/_core/_simd.* numpy/_pyinstaller numpy/conftest
    numpy/core numpy/ctypeslib numpy/doc numpy/f2py numpy/fft numpy/lib/recfunctions
    numpy/linalg/lapack_lite.* numpy/ma/mrecords numpy/ma/testutils numpy/polynomial
    numpy/random/_examples numpy/random/lib numpy/testing pydantic/color pydantic/deprecated
    pydantic/experimental pydantic/mypy pydantic/networks pydantic/v1
"""
# Modules that get other code. NumPy's only attach docstrings. pydantic's searches for plug-ins,
# which is the slowest import of all.
_REPLACED = {
    "numpy/_core/_add_newdocs.py": "",
    "numpy/_core/_add_newdocs_scalars.py": "",
    "pydantic/plugin/_loader.py": "get_plugins = tuple",
}
_UNUSED_RAVINE = """
    cli torch lab/hosts lab/site lab/static lab/opening/teaching render/figures render/terminal
    lab/lessons.toml lab/lessons/typesetting lab/homework/marking lab/homework/vetting
"""
# A browser's Python cannot load math-core, so it gets the built-in lessons ready typeset.
_TYPESET_LESSONS = """
import pickle
BUILT_IN_COURSE = pickle.loads({pickled!r})
LESSONS = BUILT_IN_COURSE.lessons
"""


def compressed(data: bytes) -> bytes:
    return gzip.compress(data, 9, mtime=0)


def runtime(tools: Toolchain, say: Callable[[str], None]) -> dict[str, bytes]:
    """Pyodide, Python's library, NumPy and pydantic, as gzipped parts by name.

    They depend on the pins alone, so browsers keep them from one export to the next.
    """

    def make(folder: Path) -> None:
        say("Compiling Python's library for the browser. This happens once.")
        with TemporaryDirectory() as scratch:
            parts = _runtime_parts(tools, Path(scratch).resolve())
        for name, data in parts.items():
            (folder / name).write_bytes(compressed(data))

    folder = cached("runtime", [Path(__file__), *sorted(PINS.glob("*.*"))], make)
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def _runtime_parts(tools: Toolchain, scratch: Path) -> dict[str, bytes]:
    library = scratch / "library"
    with zipfile.ZipFile(tools.pyodide / "python_stdlib.zip") as archive:
        archive.extractall(library)
    _prune(library, _UNUSED_LIBRARY)

    packages = scratch / "packages"
    shutil.copytree(tools.wheels, packages)
    _prune(packages, _UNUSED_PACKAGES)
    for name, code in _REPLACED.items():
        (packages / name).write_text(code)

    tools.compile(scratch)
    return {
        "loader": (tools.pyodide / "pyodide.mjs").read_bytes(),
        "glue": (tools.pyodide / "pyodide.asm.mjs").read_bytes(),
        "interpreter": (tools.pyodide / "pyodide.asm.wasm").read_bytes(),
        "lock": _without_packages(tools.pyodide / "pyodide-lock.json"),
        "library": _zipped(library),
        "packages": _packed(packages),
    }


def lab(tools: Toolchain) -> bytes:
    """The Ravine that is running, as one gzipped part."""
    package = Path(ravine.__file__).parent

    def make(folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            source = Path(scratch).resolve()
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(
                package, source / "ravine", ignore=ignored, copy_function=shutil.copyfile
            )
            _prune(source / "ravine", _UNUSED_RAVINE)
            lessons = _TYPESET_LESSONS.format(pickled=pickle.dumps(BUILT_IN_COURSE))
            (source / "ravine/lab/lessons/built_in.py").write_text(lessons)
            tools.compile(source)
            # "Edit a copy" reads the built-in rules' source, and compiling leaves none.
            shutil.copyfile(package / "rules/built_in.py", source / "ravine/rules/built_in.py")
            (folder / "lab").write_bytes(compressed(_packed(source)))

    sources = [path for name, path in _contents(package) if not name.endswith(".pyc")]
    return (cached("ravine", sources, make) / "lab").read_bytes()


def _prune(folder: Path, patterns: str) -> None:
    for pattern in patterns.split():
        for path in [*folder.glob(pattern), *folder.glob(f"{pattern}.py")]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _contents(folder: Path) -> Iterable[tuple[str, Path]]:
    """Every file below the folder: its relative name, and its path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted((path.relative_to(folder).as_posix(), path) for path in files)


def _zipped(folder: Path) -> bytes:
    """Uncompressed: Python then has nothing to inflate, and one gzip of the whole is smaller."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, path in _contents(folder):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return content.getvalue()


def _packed(folder: Path) -> bytes:
    """A line of JSON with each file's name and size, and then the files. `worker.ts` reads it."""
    files = {name: path.read_bytes() for name, path in _contents(folder)}
    sizes = json.dumps([(name, len(data)) for name, data in files.items()])
    return b"".join([sizes.encode(), b"\n", *files.values()])


def _without_packages(lock: Path) -> bytes:
    """Pyodide needs its lock file to start, but not the long list of packages in it."""
    return json.dumps(json.loads(lock.read_bytes()) | {"packages": {}}).encode()
