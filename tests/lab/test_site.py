"""The exported site, under a sub-path of a static host, with no Ravine process behind it."""

import base64
import csv
import gzip
import json
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from playwright.sync_api import expect

from ravine.lab.lessons import BUILT_IN_COURSE, LESSONS
from ravine.lab.site import folder, toolchain
from ravine.lab.site.export import export
from ravine.lab.views.registry import PANELS
from ravine.rules import RULES
from ravine.rules.text import of_built_in
from tests.lab.driving import (
    LAPTOP,
    RAVINE,
    box,
    button,
    go_to,
    hand_in,
    position,
    run_question,
    settled,
    slider,
    static_host,
)
from tests.lab.homework.test_goals import CONJUGATE
from tests.lab.test_handing_in import HEAVY_BALL

SUB_PATH = "courses/opt 101/lab/"
BOWL = """
[bowl]
title = "A narrow bowl</script>"
text = "Raise the momentum."
scenario = { objective = "x^2 + 30y^2", start = [-4, 1] }
"""
EXERCISES = """exercises = [
    { ask = "A", number = 0.4198372 },
    { ask = "B", number = 0.7312958, secret = true },
    { ask = "C", same_as = "def shown_rule(x, g, s, lr): return x - g(x) / 99" },
    { ask = "D", same_as = "def hidden_rule(x, g, s, lr): return x - g(x) / 88", secret = true },
]"""
# A worker of its own, to ask the site's Python as the page does.
SECOND_PYTHON = """async () => {
  const site = JSON.parse(document.querySelector("ravine-lab script").textContent);
  const code = (await fetch(site.worker)).body.pipeThrough(new DecompressionStream("gzip"));
  const headers = { "content-type": "text/javascript" };
  const script = await new Response(code, { headers }).blob();
  const worker = new Worker(URL.createObjectURL(script), { type: "module" });
  const heard = (wanted) => new Promise((resolve) =>
    worker.addEventListener("message", ({ data }) => wanted(data) && resolve(data)));
  worker.postMessage({ ...site, root: new URL(".", location).href });
  let id = 0;
  globalThis.ask = (kind, request, slow = false) => {
    const mine = ++id;
    worker.postMessage({ id: mine, kind, body: JSON.stringify(request), slow });
    return heard((data) => data.id === mine).then((data) => JSON.parse(data.reply));
  };
  return (await heard((data) => data.ready || data.failure)).failure;
}"""


def exported(target, text):
    (course := target.parent / "course.toml").write_text(text)
    command = [RAVINE, "lab", "--export", target, "--lessons", course]
    subprocess.run(command, cwd=target.parent, check=True)


def contents(site):
    return {path: path.read_bytes() for path in site.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    (root / SUB_PATH).mkdir(parents=True)
    order = 'lessons = ["lookahead", "bowl", "overshoot", "table"]'
    exported(root / SUB_PATH, order + BOWL + EXERCISES)
    with static_host(root) as host:
        host.site, host.lab = root / SUB_PATH, host.address + SUB_PATH.replace(" ", "%20")
        yield host


@pytest.fixture(scope="module")
def student(browser, host):
    """One visitor, who may ask no other host for anything. Python starts once for most tests."""
    context, faults = browser.new_context(**LAPTOP), []
    allowed = (host.lab, "blob:", "data:", "file:")
    context.on("request", lambda one: one.url.startswith(allowed) or faults.append(one.url))
    context.on("weberror", lambda error: faults.append(error.error.stack))
    yield context.new_page()
    context.close()
    assert not faults


def go(page, address):
    page.goto(address)
    settled(page)


def python_is_ready(page):
    expect(page.locator(".loading")).to_have_count(0, timeout=120_000)


def set_box(page, name, value):
    box(page, name).fill(value)
    box(page, name).press("Enter")


def test_lessons_work_before_python_and_a_failed_download_is_tried_again(student, host):
    page, answer = student, Event()

    def fail_large_files_when_told(request):
        path = Path(request.translate_path(request.path))
        if large := path.is_file() and path.stat().st_size > 3e6:
            answer.wait(60)
            request.send_error(503)
        return large

    host.intercept = fail_large_files_when_told
    try:
        go(page, host.lab)
        slider(page, "Updates").press("Home")
        expect(position(page, "nesterov")).to_have_text("2")
        page.reload()
        expect(position(page, "nesterov")).to_have_text("2")
        go_to(page, "A narrow bowl</script>")
        expect(page.get_by_role("heading", level=1)).to_have_text("A narrow bowl</script>")
        go_to(page, LESSONS["overshoot"].tab)
        expect(page.locator("[data-map=nesterov]")).to_contain_text("best:")
        run_question(page)
        expect(page.locator(".answer")).to_be_visible()
        settled(page)

        go_to(page, LESSONS["lookahead"].tab)
        expect(position(page, "nesterov")).to_have_text("2")
        set_box(page, "Updates", "1")
        set_box(page, "Step size", "0.75")
        expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile("[1-9]"))
        expect(position(page, "nesterov")).to_have_text("1.5")
        # A tab that waits for Python still opens, with the picture that it had.
        for name in ("overshoot", "lookahead"):
            go_to(page, LESSONS[name].tab)
            expect(page.get_by_role("heading", level=1)).to_have_text(LESSONS[name].title)
    finally:
        host.intercept = lambda request: False
        answer.set()
    expect(page.get_by_role("alert")).to_contain_text("Python could not be loaded")
    button(page, "Try again").click()
    python_is_ready(page)
    expect(position(page, "nesterov")).to_have_text("0.5")  # 2 − 0.75 × 2


def test_a_dropped_table_never_leaves_the_browser(student, host):
    go(student, f"{host.lab}#lesson=table")
    python_is_ready(student)
    asked = []
    host.intercept = lambda request: asked.append(request.path)

    def drop(name, data):
        file = {"name": name, "mimeType": "", "buffer": data}
        student.locator("input[type=file]").set_input_files(file)

    drop("book.xls", b"\xd0\xcf\x11\xe0")
    expect(student.locator(".picker .refusal")).to_contain_text("save it as CSV in UTF-8")
    drop("book.xlsx", b"PK\x03\x04")
    expect(student.locator(".picker .refusal")).to_have_text(
        "This page cannot read book.xlsx. Save the table as CSV in UTF-8."
    )
    rows = "".join(f"{i % 7},5;{i % 3};{10 * (i % 7) + i % 3}\n" for i in range(40))
    drop("flats.csv", f"\ufeffGröße;age;rent\n{rows}".encode())
    student.get_by_role("combobox", name="Target").select_option("rent")
    expect(student.locator(".report")).to_contain_text("rent in flats.csv")
    expect(student.locator(".multiples h3", has_text="Größe")).to_contain_text("10")
    assert all((host.site.parents[2] / path[1:].replace("%20", " ")).exists() for path in asked)


def test_take_away_gives_a_replay_and_a_frame(student, host, page, tmp_path):
    go(student, f"{host.lab}#lesson=lookahead&updates=2")
    student.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(student, "Take away").click()
    with student.expect_download() as started:
        student.get_by_role("button", name="Replay (HTML)").click()
    started.value.save_as(tmp_path / "replay.html")
    go(page, (tmp_path / "replay.html").as_uri())
    expect(position(page, "nesterov")).to_have_text("0.9375")

    student.get_by_role("button", name="Copy frame").click()
    expect(student.get_by_role("dialog")).to_contain_text("Copied.")
    # Many course systems strip a frame's permissions.
    html = student.evaluate("navigator.clipboard.readText()").replace('allow="clipboard-write"', "")
    (tmp_path / "index.html").write_text(html)
    button(student, "Close").click()
    with static_host(tmp_path) as other_site:
        page.goto(other_site.address)
        frame = page.frame_locator("iframe")
        expect(position(frame, "nesterov")).to_have_text("0.9375")
        expect(frame.get_by_role("navigation")).to_have_count(0)

        entries = page.evaluate("history.length")
        box(frame, "Updates").fill("3")
        button(frame, "Take away").click()
        frame.get_by_role("button", name="Copy link").click()
        expect(frame.get_by_role("dialog")).to_contain_text("Copied.")
        assert page.evaluate("history.length") == entries
        page.context.grant_permissions(["clipboard-read"])
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.endswith("#lesson=lookahead&version=2&updates=3")


@pytest.fixture(scope="module")
def ask_site(student, host):
    page = student.context.new_page()
    # The page's first file is never answered, so that it does not start a Python too.
    page.route("**/*.bin", lambda route: None, times=1)
    page.goto(host.lab)
    assert page.evaluate(SECOND_PYTHON) is None
    yield page
    page.close()


def both(ask_site, workbench, kind, request):
    local = json.loads(workbench.reply(kind, json.dumps(request))[1])
    return ask_site.evaluate("request => ask(...request)", [kind, request]), local


EVERY_FUNCTION = """
    sin(3x) cos(2y) + tan(sin(x)) + asin(sin(x y)/2) + acos(cos(3x)/2) + atan(x y) + sinh(sin(3x))
    + cosh(sin(y)) + tanh(x y) + sigmoid(3x) + softplus(y) + log(2 + sin(3x)) + log2(2 + cos(y))
    + log10(1 + x^2) + log1p(y^2) + exp(sin(x y)) + (1.2 + sin(x)/5)^(70 + cos(y))/10^10
    + sin(10^9 x)/10^9 + sin(2) exp(1) (x^2 + y^2)/20
"""
NETWORK = {"objective": "network", "methods": list(RULES), "steps": 30}
CHAOTIC_RUNS = {
    "every function": {
        "objective": EVERY_FUNCTION,
        "methods": ["nesterov", "nesterov-restart", "nadam"],
        "lr": "cosine(0.9, 0.1)",
        "momentum": "0.9 * 0.97^k",
        "noise": 0.5,
    },
    "every rule": {
        "objective": "rastrigin",
        "start": np.linspace(-3, 4, 70).tolist(),
        "methods": [name for name in RULES if name != "muon"],
        "lr": "step(0.05, 1, 0.97)",
        "steps": 30,
    },
    "tanh": {**NETWORK, "network": {"data": "spirals", "hidden": [6, 6], "label_noise": 0.05}},
    "relu": {**NETWORK, "network": {"data": "moons", "hidden": [6, 6], "activation": "relu"}},
}


@pytest.mark.parametrize("name", CHAOTIC_RUNS)
def test_runs_are_the_local_labs_to_the_bit(name, ask_site, ask, workbench):
    site, local = both(ask_site, workbench, "csv", ask("open", **CHAOTIC_RUNS[name]))
    assert site["answer"] == local["answer"]


def test_maps_and_errors_are_the_local_labs_to_the_bit(ask_site, ask, workbench):
    formula = "log(2 + sin(3x)) + log2(2 + cos(3y)) + exp(sin(x y)) + (x^2 + y^2)/9"
    link = ask("open", objective=formula, start=[1, 2], steps=60, methods=["nesterov"])
    site, local = both(ask_site, workbench, "maps", link)
    for ours, theirs in zip(site["answer"]["maps"], local["answer"]["maps"], strict=True):
        for name in ("lr", "losses", "steps_to_settle"):
            cells = (np.frombuffer(base64.b64decode(m[name]["float64"])) for m in (ours, theirs))
            np.testing.assert_array_equal(*cells)
        assert ours["best"] == theirs["best"]

    site, local = both(ask_site, workbench, "open", {"objective": "sinn(x)"})
    assert "error" in site
    assert site == local


def test_the_pruned_python_answers_all_that_every_lesson_asks(ask_site, ask):
    for name, lesson in LESSONS.items():
        assert "answer" in ask_site.evaluate("lesson => ask('open', { lesson })", name)
        scenario = ask("open", lesson=name, steps=20, updates=1)
        views = [PANELS[panel].view for panel in lesson.panels]
        for kind in {"runs", "landscape", "bounds", "code", "csv", *views}:
            error = ask_site.evaluate("async (r) => (await ask(...r)).error", [kind, scenario])
            assert error is None, (name, kind)


def test_the_worker_refuses_a_strangers_rule_and_goes_on(ask_site, ask, workbench):
    def rule(*lines):
        return "\n    ".join(["def mine(x, gradient, state, lr):", *lines])

    # Each of these would overflow the browser's stack in Python's parser.
    for lines in (["-" * 4800 + "x"], ["[" * 199], ["if x:x", *["elif x:x"] * 370]):
        site, _ = both(ask_site, workbench, "open", {"rules": [rule(*lines)]})
        assert "shorter lines" in site["mistake"]["reason"]
    site, _ = both(ask_site, workbench, "runs", ask("open", rules=[rule("while True: pass")]))
    assert site["mistake"]["line"] == 2
    copying = ask("open", objective="beale", steps=30) | {"begin": "nadam"}
    copied, _ = both(ask_site, workbench, "open", copying)
    site, local = both(ask_site, workbench, "csv", copied["answer"])
    assert site["answer"] == local["answer"]


def test_a_rule_gets_the_verdict_that_ravine_mark_gives(ask_site, workbench):
    adam, tuned = of_built_in("adam"), {"lr": 1.04, "momentum": 0.73}
    for lesson, exercise, text, is_right in [
        ("write", "nesterov", of_built_in("heavy-ball"), False),
        ("write", "adam", adam, True),
        ("par", "beale", adam, True),
        ("par", "beale", CONJUGATE, True),
    ]:
        asked = {"lesson": lesson, "exercise": exercise, "answer": {"text": text, "sliders": tuned}}
        site, local = both(ask_site, workbench, "check", asked)
        assert site == local
        assert site["answer"]["is_right"] is is_right


def test_a_secret_answer_is_in_no_byte_of_the_site(host):
    # The archives within these files are stored, and not compressed again.
    files = contents(host.site).items()
    unpacked = [gzip.decompress(data) if path.suffix == ".bin" else data for path, data in files]

    def is_found(*forms):
        return any(form in data for form in forms for data in unpacked)

    def forms_of(number):
        return struct.pack("<d", number), struct.pack(">d", number), str(number).encode()

    assert (is_found(*forms_of(0.4198372)), is_found(b"shown_rule")) == (True, True)
    assert not is_found(*forms_of(0.7312958), b"hidden_rule", b"g(x) / 88")


def test_a_slider_overtakes_maps_that_are_under_way(ask_site, ask):
    order = ask_site.evaluate(
        """async (scenario) => {
          const order = [];
          const maps = ask("maps", scenario, true).then(() => order.push("maps"));
          for (const _ of [1, 2, 3]) await ask("runs", scenario).then(() => order.push("runs"));
          await maps;
          return order;
        }""",
        ask("open", objective="beale", steps=500),
    )
    assert order == ["runs", "runs", "runs", "maps"]


def test_a_new_export_replaces_the_cached_site_which_then_works_offline(student, host, tmp_path):
    page = student
    go(page, f"{host.lab}#lesson=bowl")
    page.get_by_role("textbox", name="Your answer").fill("0.42")
    page.evaluate("navigator.serviceWorker.ready.then(() => {})")
    (host.site / "CNAME").write_text("mine")
    before = contents(host.site)
    time.sleep(max(0, (host.site / "index.html").stat().st_mtime + 1 - time.time()))
    exercises = (
        'exercises = [{ ask = "New", same_as = "heavy-ball" }, { ask = "A", number = 0.42 }]'
    )
    exported(host.site, f'course = "Second term"\nlessons = ["bowl"]\n{BOWL}{exercises}')
    after = contents(host.site)
    assert after[host.site / "CNAME"] == b"mine"
    assert len(after) < len(before)
    assert sum(len(data) for path, data in after.items() if path not in before) < 1e6

    page.reload()
    expect(page).to_have_title("Second term")
    names = [path.name for path in after]
    is_replaced = """async (names) => {
      const cache = await caches.open((await caches.keys())[0]);
      const files = (await cache.keys()).map(({ url }) => url.split("/").at(-1) || "index.html");
      const index = await (await cache.match("./")).text();
      return index.includes("Second term") && files.every((file) => names.includes(file));
    }"""
    deadline = time.monotonic() + 60
    while not page.evaluate(is_replaced, names):
        assert time.monotonic() < deadline
        page.wait_for_timeout(100)

    host.intercept = lambda request: True  # It hangs up on everything.
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    go(page, f"{host.lab}?embed#objective=x^2&start=[4]&lr=0.25&updates=1")
    expect(position(page, "gd")).to_have_text("2")
    expect(page).to_have_title("Second term")
    page.get_by_label("Edit a copy").select_option("gd")
    editor = page.get_by_role("textbox", name="Your rule")
    editor.fill("def mine(x, gradient, state, lr):\n    return x - gradient(x) / 8")
    expect(position(page, "mine")).to_have_text("3")
    go(page, f"{host.lab}#lesson=terminal-velocity")
    page.wait_for_function("() => [...document.fonts].some(({ family }) => /Maths/.test(family))")

    # Homework that was begun under the course's old name is finished offline, and marked.
    go(page, f"{host.lab}#lesson=bowl")
    button(page, "It is this course: bring them in").click()
    expect(button(page, "Exercise 2, done")).to_be_visible()
    editor.fill(HEAVY_BALL)
    expect(page.locator(".result .right")).to_be_visible()
    file = hand_in(page, "Student 1", tmp_path)
    command = [RAVINE, "mark", host.site.parent / "course.toml", file.parent, "--csv"]
    (row,) = csv.DictReader(subprocess.check_output(command).decode("utf-8-sig").splitlines())
    assert (row["student"], row["score"], row["out_of"]) == ("Student 1", "2", "2")


def test_the_site_works_on_a_host_that_serves_scripts_as_plain_text(browser, host):
    def as_plain_text(request):
        request.extensions_map = dict.fromkeys([".js", ".mjs", ".wasm", ".bin"], "text/plain")

    with static_host(host.site) as careless, browser.new_context(**LAPTOP) as context:
        careless.intercept = as_plain_text
        page = context.new_page()
        with page.expect_console_message(
            lambda one: "offline" in one.text, timeout=120_000
        ) as said:
            page.goto(f"{careless.address}#objective=x^2&start=[4]&lr=0.25&updates=1")
        expect(position(page, "gd")).to_have_text("2")
        assert "text/plain" in said.value.text


def test_the_licences_go_with_the_site(host):
    text = (host.site / "licences.txt").read_text("utf-8-sig")
    for holder in ("Mozilla Public License", "Python Software Foundation", "NumPy Developers"):
        assert holder in text
    assert "pydantic_core" in text
    assert "CodeMirror" in text


@pytest.mark.parametrize(
    "name", ["notes.txt", "index.html", "offline.js", "licences.txt", "files/0123456789abcdef.bin"]
)
def test_a_folder_that_ravine_did_not_make_is_left_alone(name, tmp_path, ravine_command):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for target in (tmp_path, tmp_path / name):
        status, _, error = ravine_command("lab", "--export", str(target))
        assert status == 2
        assert "not a site that Ravine exported" in error
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


# Copies a site as an export does, and is killed just before a file takes its place.
KILLED_EXPORT = """
import os, sys
from pathlib import Path
from ravine.lab.site import folder

site, target, fatal, signal = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
replace = Path.replace
Path.replace = lambda a, b: os.kill(os.getpid(), signal) if b.match(fatal) else replace(a, b)
files = [*site.glob("files/*"), site / "offline.js", site / "licences.txt", site / "index.html"]
folder.write(target, {file.relative_to(site).as_posix(): file.read_bytes() for file in files})
"""


@pytest.mark.parametrize("fatal", ["*.bin", "licences.txt", "index.html"])
def test_neither_a_killed_export_nor_a_new_repository_blocks_an_export(fatal, host, tmp_path):
    (tmp_path / ".git").mkdir()
    for name in (".git/HEAD", "CNAME", ".nojekyll", ".DS_Store", "README.md"):
        (tmp_path / name).write_text("mine")
    mine = contents(tmp_path)
    arguments = [host.site, tmp_path, fatal, str(int(signal.SIGTERM))]
    assert subprocess.run([sys.executable, "-c", KILLED_EXPORT, *arguments]).returncode
    assert list(tmp_path.rglob(".ravine-*"))

    folder.write(tmp_path, {"index.html": b"new"})
    left = contents(tmp_path)
    assert left.items() >= mine.items()
    assert left[tmp_path / "index.html"] == b"new"
    assert not list(tmp_path.rglob(".ravine-*")) + list(tmp_path.glob("files/*"))


def test_the_users_files_within_a_site_are_neither_deleted_nor_replaced(host, tmp_path):
    shutil.copytree(host.site, site := tmp_path / "site")
    (mine := site / "files/0123456789abcdef.bin").write_text("mine")
    folder.write(site, {"index.html": (site / "index.html").read_bytes()})
    assert list((site / "files").iterdir()) == [mine]
    (site / "licences.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"holds licences\.txt"):
        folder.write(site, {"licences.txt": b"new"})


def test_a_failure_while_writing_leaves_the_old_site_whole(host, tmp_path):
    shutil.copytree(host.site, site := tmp_path / "site")
    before = contents(site)
    files = {"files/0123456789abcdef.bin": b"new", "index.html": "Text cannot be written."}
    for target in (site, tmp_path / "new"):
        with pytest.raises(TypeError):
            folder.write(target, files)
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_a_download_that_differs_from_its_pin_is_refused(tmp_path, monkeypatch):
    shutil.copytree(toolchain.PINS, pins := tmp_path / "pins")
    (pins / "deno.txt").write_text(f"typing_extensions==4.16.0 --hash=sha256:{'0' * 64}")
    monkeypatch.setattr(toolchain, "PINS", pins)
    monkeypatch.setenv("RAVINE_CACHE", str(tmp_path / "cache"))
    with pytest.raises(OSError, match=r"nothing was exported.*[Hh]ash"):
        export(BUILT_IN_COURSE, tmp_path / "site")
    assert not (tmp_path / "site").exists()
    assert not any((tmp_path / "cache").iterdir())
