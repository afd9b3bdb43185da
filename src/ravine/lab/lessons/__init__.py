"""Lessons and the files that hold them. docs/lessons.md has the format."""

from importlib.resources import files

from ravine.lab.lessons.course import Course, read
from ravine.lab.lessons.lesson import Lesson

__all__ = ["BUILT_IN_COURSE", "LESSONS", "Course", "Lesson"]

_FILE = files("ravine.lab") / "lessons.toml"
BUILT_IN_COURSE = read(_FILE.read_text(encoding="utf-8"), _FILE.name, {})
LESSONS = BUILT_IN_COURSE.lessons
