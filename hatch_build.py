"""Bundles the lab's front end with Deno, which pip installs as a build requirement.

`python hatch_build.py` does the same by hand. It also writes the types of Python's answers, which
`deno check` and editors need, though the bundle does not.
"""

import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
STATIC = ROOT / "src" / "ravine" / "lab" / "static"
ENTRIES = {
    "lab": "main.tsx",
    "editor": "editor/codemirror.ts",
    "worker": "hosts/site/worker.ts",
    "offline": "hosts/site/offline.ts",
}


def bundle() -> None:
    STATIC.mkdir(exist_ok=True)
    # By the package's own record: `deno.find_deno_bin` misses pip's isolated build environment.
    deno = next(file for file in files("deno") if file.name in ("deno", "deno.exe"))
    for name, entry in ENTRIES.items():
        options = ["--quiet", "--minify", "--platform=browser", f"--output={STATIC / name}.js"]
        command = [deno.locate(), "bundle", *options, f"src/{entry}"]
        subprocess.run(command, cwd=ROOT / "frontend", check=True)
    command = [deno.locate(), "run", "--quiet", "src/styles/mathsFont.ts"]
    font = subprocess.run(command, cwd=ROOT / "frontend", check=True, stdout=subprocess.PIPE)
    (STATIC / "maths.woff2").write_bytes(font.stdout)


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        # An sdist carries the sources, and its wheel is bundled like any other.
        if self.target_name == "wheel":
            bundle()


if __name__ == "__main__":
    subprocess.run([sys.executable, ROOT / "frontend" / "answer_types.py"], check=True)
    bundle()
