"""Exercises: checking an answer, a student's saved work, and marking a class's."""
