"""`ravine mark`, on the stored sample and on what else a folder of hand-ins may hold."""

import codecs
import csv
import io
import json
import os
import subprocess
from pathlib import Path

import pytest

from ravine.lab.homework.marking import marks
from ravine.lab.opening import teaching
from ravine.rules.text import of_built_in
from tests.lab.driving import RAVINE
from tests.lab.homework.courses import SAMPLES, request

COURSE, SAMPLE = SAMPLES / "homework-v2.toml", SAMPLES / "hand-in-v1.json"
EXAMPLE = Path(__file__).parents[3] / "examples" / "homework.toml"


def sample(student, **changes):
    return json.loads(SAMPLE.read_text()) | {"student": student} | changes


@pytest.fixture
def mark(ravine_command, tmp_path):
    """Writes these files, by name, and marks their folder."""

    def call(files, *options, course=(COURSE,)):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (tmp_path / name).write_bytes(data)
        status, out, error = ravine_command("mark", *course, tmp_path, *options)
        assert (status, error) == (0, "")
        return list(csv.DictReader(io.StringIO(out))) if "--csv" in options else out

    return call


def by_file(rows):
    return {Path(row["file"]).name: row for row in rows}


def test_the_stored_sample_opens_whole(mark):
    stored = json.loads(SAMPLE.read_text())
    today = request(teaching.load(COURSE), "work", text=SAMPLE.read_text())
    for part in ("answers", "predictions"):
        assert [one["key"] for one in today[part]] == [one["key"] for one in stored[part]]
        assert not any(one["is_left_over"] for one in today[part])
    assert today["rules"] == stored["rules"]

    (row,) = mark({"a.json": stored}, "--csv", course=[EXAMPLE])
    why = "The zigzags cancel.\nThe slow direction adds up."
    assert list(row.values())[1:-1] == ["Student 1", *"45111", why, *"0101", ""]


def test_a_claimed_mark_is_not_believed_and_the_class_is_summed_up(mark):
    claiming = sample("Student 2", score=5)
    claiming["answers"][2] |= {"is_right": True, "answer": {"text": "1/60", "is_right": True}}
    other = sample("Student 3")
    other["answers"][2]["answer"]["text"] = "0,01667"
    del other["answers"][0]
    files = {"1.json": sample("Student 1"), "a/b/2.json": claiming, "a/3.json": other}
    text = " ".join(mark(files).split())
    assert "Student 2 ✓ ✓ ✗ ? ✗ ✓ 3/5 0/1 Student 3 · ✓ ✗ ? ✗ ✓ 2/5 0/1" in text
    assert "Nesterov's method. 2 right, 0 wrong, 1 with no answer." in text
    assert "1 right, 2 wrong, 0 with no answer. 2 × 0.0167" in text
    assert "3 × It settles sooner 0 × It rings for ever ✓" in text
    assert "Student 3: The zigzags cancel. The slow direction adds up." in text


def test_every_bad_file_gets_a_row_and_the_rest_are_marked(mark, tmp_path):
    whole = SAMPLE.read_bytes()
    elsewhere = [one | {"lesson": "other"} for one in sample("")["answers"]]
    bad = {
        "cut.json": (whole[:-40], "damaged"),
        "empty.json": (b"", "damaged"),
        "essay.pdf": (b"%PDF\xff\xfe", "damaged"),
        "deep.json": (b"[" * 500_000, "damaged"),
        "huge.json": (whole + b" " * 1_000_000, "too large"),
        "types.json": (sample("A", answers=[{"lesson": 1}]), "damaged"),
        "other.json": ({"cells": []}, "not a file that Hand in saved"),
        "newer.json": (sample("B", version=2), "newer Ravine"),
        "week 2.json": (sample("C", course="Optimisation 101, homework 2"), "for the course"),
        "namesake.json": (sample("D", answers=elsewhere, predictions=[]), "another course"),
        "all.zip": (b"PK", "Unpack it"),
    }
    reasons = {name: words for name, (_, words) in bad.items()}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.json")
        (tmp_path / "loop").symlink_to(tmp_path)
        (tmp_path / "self.json").symlink_to("self.json")
        reasons |= {"pipe.json": "no ordinary file", "loop": "link", "self.json": "link"}
    files = {name: content for name, (content, _) in bad.items()}
    files |= {"good.json": whole, ".DS_Store": b"", "__MACOSX/._good.json": b""}
    rows = by_file(mark(files, "--csv"))
    assert rows.pop("good.json")["score"] == "4"
    assert rows.keys() == reasons.keys()
    for name, row in rows.items():
        assert row["score"] == ""
        assert reasons[name] in row["notes"]


def test_saved_again_it_reads_the_same_and_namesakes_are_flagged(mark):
    text = SAMPLE.read_text()
    files = {
        "bom.json": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "wide.json": text.encode("utf-16"),
        "a.json": sample("Student 2"),
        "b.json": sample(" student  2", answers=[]),
        "c.json": sample(""),
    }
    rows = by_file(mark(files, "--csv"))
    assert [rows[name]["score"] for name in files] == [*"44404"]
    assert "2 files with this name, and the same work" in rows["bom.json"]["notes"]
    assert all("different work" in rows[name]["notes"] for name in ("a.json", "b.json"))
    assert rows["c.json"]["notes"] == "It has no name."


def test_the_gradebook_is_marked_as_utf8_whatever_the_systems_encoding(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(sample("José 王")))
    command = [RAVINE, "mark", COURSE, tmp_path, "--csv"]
    saved = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert saved.startswith(codecs.BOM_UTF8)
    (row,) = csv.DictReader(io.StringIO(saved.decode("utf-8")))
    assert row["student"] == "José 王"


def test_names_and_answers_stay_text(mark):
    nasty = "=1+1;@SUM(A1) [bold]\x1b]0;title\x07\u202e\r+2"
    work = sample(nasty, rules=[{"lesson": nasty, "text": nasty}])
    for entry in work["answers"]:
        entry["answer"]["text"] = nasty
    work["answers"][2]["answer"]["text"] = "1/30"
    work["answers"].append(work["answers"][3] | {"key": nasty, "ask": nasty})
    for options in ([], ["--answers"]):
        out = mark({"a.json": work}, *options)
        assert "[bold]" in out
        assert out.replace("\n", "").isprintable()
        cells = [cell for row in mark({}, "--csv", *options) for cell in row.values()]
        parts = [part for cell in cells for part in cell.replace("\n", ";").split(";")]
        assert all(part.isprintable() and not part.startswith(tuple("=+-@")) for part in parts)
    assert "'1/30" in cells  # Or a spreadsheet would make a date of it.


def test_a_large_class_on_the_built_in_course_is_shared_among_processes(mark, monkeypatch):
    monkeypatch.setattr(marks, "_FILES_FOR_A_PROCESS", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    entry = {"lesson": "write", "key": "nesterov", "kind": "rule"}
    files = {
        f"{method}.json": sample(method, course="Ravine", predictions=[])
        | {"answers": [entry | {"answer": {"text": of_built_in(method)}}]}
        for method in ("nesterov", "adam")
    }
    rows = mark(files, "--csv", course=[])
    assert [(row["student"], row["write 2"]) for row in rows] == [("adam", "0"), ("nesterov", "1")]


def test_hand_ins_without_their_course_ask_for_its_file(ravine_command, tmp_path):
    (tmp_path / "unreadable.json").touch()
    status, out, error = ravine_command("mark", SAMPLE, tmp_path)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert "Optimisation 101" in error
    assert "ravine mark course.toml handins" in error


@pytest.mark.parametrize("paths", [[COURSE], [COURSE, "nowhere"], ["nowhere.toml", SAMPLE]])
def test_nothing_to_mark_is_one_message(ravine_command, paths):
    status, out, error = ravine_command("mark", *paths)
    assert (status, out, error.count("\n")) == (2, "", 1)
