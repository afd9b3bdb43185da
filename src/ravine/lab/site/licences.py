"""The licences of all that a site hands to its visitors."""

import json
from importlib.metadata import Distribution

from ravine.lab.site.toolchain import Toolchain

TITLE = "This site's software"
# Pyodide's package holds no licence, so the texts of these come from SPDX's list.
_PARTS = {
    "Ravine": "MIT",
    "Preact, © Jason Miller": "MIT",
    "d3-array, d3-contour and internmap, © Mike Bostock": "ISC",
    "CodeMirror and Lezer, © Marijn Haverbeke and others": "MIT",
    "style-mod, w3c-keyname, crelt and find-cluster-break, © Marijn Haverbeke": "MIT",
    "OGL": "Unlicense",
    "The font Inter, © The Inter Project Authors": "OFL-1.1",
    "The font Source Serif, © Adobe": "OFL-1.1",
    "The font STIX Two Math, © The STIX Fonts Project Authors": "OFL-1.1",
    "Pyodide {version}, whose source is at https://github.com/pyodide/pyodide": "MPL-2.0",
    "Python, © Python Software Foundation": "Python-2.0.1",
    "Within Pyodide: Emscripten, musl, Expat, libffi and HACL*, © their authors": "MIT",
    "Within Pyodide: mpdecimal, © Stefan Krah": "BSD-2-Clause",
    "Within Pyodide: Zstandard, © Meta Platforms": "BSD-3-Clause",
    "Within Pyodide: zlib, © Jean-loup Gailly and Mark Adler": "Zlib",
    "Within Pyodide: bzip2, © Julian Seward": "bzip2-1.0.6",
}
_CHANGES = (
    "Of Python's library, Pyodide's and the packages below, the site has a part, as bytecode.\n"
    "NumPy's docstrings and pydantic's search for plug-ins are left out."
)


def notice(tools: Toolchain) -> str:
    """A list of the site's parts, each licence that it names, and the wheels' own licences."""
    version = json.loads((tools.pyodide / "package.json").read_bytes())["version"]
    parts = [f"{part.format(version=version)}: {licence}" for part, licence in _PARTS.items()]
    sections = {TITLE: "\n".join([*parts, "", _CHANGES])}
    for licence in dict.fromkeys(_PARTS.values()):
        entry = json.loads((tools.licence_texts / f"{licence}.json").read_bytes())
        sections[licence] = entry["licenseText"]
    for record in sorted(tools.wheels.glob("*.dist-info")):
        package = Distribution.at(record)
        for path in sorted(path for path in record.glob("licenses/**/*") if path.is_file()):
            place = path.relative_to(record / "licenses").as_posix()
            sections[f"{package.name} {package.version}: {place}"] = path.read_text("utf-8")
    return "\n\n".join(f"{title}\n{'=' * len(title)}\n\n{text}" for title, text in sections.items())
