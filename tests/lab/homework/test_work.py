"""Saved work finds its questions again after the teacher has edited the course."""

import json

import pytest

from ravine.lab.homework.typos import differ_by_typos
from tests.lab.homework.courses import course, lesson, request

LIMIT, SPEED = "What is plain descent's largest stable step?", "What is the top speed?"


def asking(*asks):
    return course(lesson(*(ask if "\n" in ask else f'ask = "{ask}"' for ask in asks)))


def work_on(mine, **answers):
    """As the page saves it. The keywords are a0, a1 and so on."""
    exercises = mine.get("bowl").exercises
    entries = [
        {"lesson": "bowl", "key": one.key, "kind": one.kind, "ask": one.words}
        | {"others": [other.key for other in exercises if other is not one]}
        | {"answer": {"text": answers[f"a{place}"]}}
        for place, one in enumerate(exercises)
        if f"a{place}" in answers
    ]
    return {"format": "ravine hand-in", "version": 1, "course": "Ravine", "answers": entries}


def carried(work, mine):
    return request(mine, "work", text=json.dumps(work))


def placed(work, mine):
    """By each answer's text, the number of the exercise that it is under, or None."""
    keys = [one.key for one in mine.get("bowl").exercises]
    return {
        entry["answer"]["text"]: None if entry["is_left_over"] else keys.index(entry["key"])
        for entry in carried(work, mine)["answers"]
    }


def test_answers_follow_their_exercises_through_typos_and_a_new_order():
    work = work_on(asking(LIMIT.replace("largest", "lagrest"), SPEED), a0="limit", a1="speed")
    assert placed(work, asking("Why?", SPEED, LIMIT)) == {"limit": 2, "speed": 1}


def test_an_answer_outlives_its_exercise_and_returns_with_it():
    work = work_on(asking(LIMIT, SPEED), a0="limit")
    other = asking(LIMIT.replace("plain descent", "heavy ball"), SPEED)
    assert placed(work, other) == {"limit": None}
    assert placed(carried(work, other), asking(SPEED, LIMIT)) == {"limit": 1}


def test_an_answer_never_moves_to_an_exercise_that_stood_beside_it():
    work = work_on(asking("What is the rate?", "What is the race?"), a0="rate")
    assert placed(work, asking("What is the race?")) == {"rate": None}


def test_a_name_holds_through_rewording_but_not_through_a_change_of_kind():
    work = work_on(asking(f'ask = "{LIMIT}"\nname = "a"', SPEED), a0="limit", a1="speed")
    key = work["answers"][1]["key"]
    reworded = asking(f'ask = "How fast?"\nname = "{key}"', 'ask = "How far?"\nname = "a"')
    assert placed(work, reworded) == {"limit": 1, "speed": 0}
    assert placed(work, asking(f'ask = "{LIMIT}"\nname = "a"\nnumber = 1'))["limit"] is None


def test_of_two_answers_the_later_counts_and_the_other_is_kept():
    mine = asking(LIMIT)
    work = work_on(mine, a0="old")
    work["answers"] += work_on(mine, a0="new")["answers"] * 2
    assert placed(work, mine) == {"old": None, "new": 0}
    assert len(carried(work, mine)["answers"]) == 2
    assert carried(carried(work, mine), mine) == carried(work, mine)


def test_the_first_prediction_counts_and_follows_a_fixed_choice():
    def predicting(choice):
        fields = f'ask = "Then?", answer = "So.", choices = ["{choice}", "No"], right = "No"'
        return course(lesson(more=f"experiments = [{{ {fields} }}]"))

    entry = {"lesson": "bowl", "key": predicting("It rigns").get("bowl").experiments[0].key}
    work = work_on(asking()) | {"predictions": [entry | {"choice": c} for c in ("It rigns", "No")]}
    found = carried(work, predicting("It rings"))["predictions"]
    assert [(p["choice"], p["is_left_over"]) for p in found] == [("It rings", False), ("No", True)]


@pytest.mark.parametrize(
    ("old", "new", "is_typo"),
    [
        ("Turn this into Nestrov's method", "Turn this into Nesterov’s method.", True),
        ("What is is the stepsize?", "What is the *step size*?", True),
        ("What is largest stabel step?", "what is the largest stable step?", True),
        ("Wat is th limit for x?", "What is the limit for $x$?", True),
        ("The largest step?", "The smallest step?", False),
        ("When is it stable?", "When is it unstable?", False),
        ("When is it stable?", "When is it not stable?", False),
        ("Derive $2 a x$.", "Derive $2 x$.", False),
        ("Where is x?", "Where is y?", False),
        ("What is the limit on a?", "What is the limit on A?", False),
        ("What is the max?", "What is the min?", False),
        (r"Find $\eta$.", r"Find $\beta$.", False),
        ("Below 1e-6?", "Below 1e-8?", False),
        ("At 1.5?", "At 15?", False),
        ("Find x + y.", "Find x - y.", False),
        ("Write Adam.", "Write NAdam.", False),
        ("Homework 1", "Homework 2", False),
        ("Homework A", "Homework B", False),
        ("Homework I", "Homework II", False),
        ("Homework II", "Homework III", False),
    ],
)
def test_what_counts_as_a_typo(old, new, is_typo):
    assert differ_by_typos(old, new) is is_typo
