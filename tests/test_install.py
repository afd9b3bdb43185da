"""A wheel and an install from git both work away from the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_sweeps_and_exports_and_serves_the_lab(source, tmp_path):
    package, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if source == "wheel":
        python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", site, package)
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import ravine; print(ravine.__file__)", **away).startswith(str(site))

    ravine = site / "bin" / "ravine"
    grid = python(ravine, "sweep", "x²/2", "--lr", "0.5,1,3", "--momentum", 0, "--json", **away)
    assert json.loads(grid)["outcomes"] == [["converged", "converged", "diverged"]]

    if source == "wheel":
        (tmp_path / "course.toml").write_text('lessons = ["lookahead"]')
        python(ravine, "lab", "--export", "web", "--lessons", "course.toml", **away)
        assert sum(file.stat().st_size for file in (tmp_path / "web/files").iterdir()) > 9e6

    command = [sys.executable, ravine, "lab", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **away) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with urlopen(f"{address}/lab.js", timeout=60) as script:
                assert b"Step size" in script.read()
            with urlopen(f"{address}/api/open", b"{}", timeout=60) as reply:
                assert json.load(reply)["answer"]["lesson"] == "lookahead"
        finally:
            server.terminate()
