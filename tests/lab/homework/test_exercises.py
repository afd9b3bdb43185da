"""Numbers, free text, secrets, and a teacher's mistakes."""

import json
import pickle

import pytest

from ravine.engine.work import finish
from ravine.lab.workbench import Workbench
from tests.lab.homework.courses import BOWL, DESCENT, check, course, lesson, request, rule

NUMBER = 'ask = "The limit?"\nnumber = "1/30"'


@pytest.mark.parametrize(
    "typed",
    [
        *("1/30", " 2 / 60 ", "0,0333", ".0333", "3.33e-2", "3,33E−2", "3.33 e-2", "0.033"),
        *("3.33×10^-2", "3,33·10⁻²", "3.33 x 10^(-2)", "η = 1/30", "≈ 0.0333.", "3.33 %"),
        *("η < 1/30", "0.033 333", "\\frac{1}{30}", "0.0333\u00a0"),
    ],
)
def test_a_number_as_people_type_it(typed):
    assert check(course(lesson(NUMBER)), typed)["is_right"] is True


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("0.0329", "Close, but not within 1%"),
        ("−1/30", "sign"),
        ("1/60", "factor of 2"),
        ("30", "Not right."),
        ("1,000", "may mean 1000 or 1.000"),
        ("1 1/30", "more than one number"),
        ("small", "not a number"),
        ("nan", "not a number"),
        ("1/0", "not a number"),
        ("9^9^9^9", "not a number"),
        ("1" * 101, "at most 100"),
    ],
)
def test_a_wrong_number_is_told_why(typed, words):
    found = check(course(lesson(NUMBER)), typed)
    assert found["is_right"] is False
    assert words in found["message"]


def test_tolerance_is_relative_and_zero_is_exact():
    mine = course(lesson('ask = "A"\nnumber = 2000\ntolerance = 0.1', 'ask = "B"\nnumber = 0'))
    found = [check(mine, typed)["is_right"] for typed in ("2 200", "1,800.0", "2201")]
    assert found == [True, True, False]
    found = [check(mine, typed, index=1)["is_right"] for typed in ("0", "−0,0", "1e-9")]
    assert found == [True, True, False]


def test_free_text_is_not_marked():
    assert check(course(lesson('ask = "Why?"')), "Because.")["is_right"] is None


def secrets(number, method, tolerance):
    return course(
        lesson(
            f'ask = "A"\nnumber = {number}\ntolerance = {tolerance}\nsecret = true',
            f'ask = "B"\nsame_as = """{method}"""\nsecret = true',
        )
    )


def test_nothing_that_a_student_gets_depends_on_a_secret():
    def seen(mine):
        workbench = Workbench(mine)
        replay = finish(workbench.saving(workbench.open({"lesson": "bowl"})))
        answers = [(0, "0.25"), (0, "0.75"), (0, "?"), (1, DESCENT), (1, "def")]
        verdicts = [check(mine, text, index=index) for index, text in answers]
        return replay, verdicts, pickle.loads(pickle.dumps(workbench.course))

    own = DESCENT.replace("lr *", "lr * 0.6180 *")
    first, second = seen(secrets(0.25, "adam", 0.1)), seen(secrets(0.75, own, 0.2))
    assert first == second
    assert [verdict["is_right"] for verdict in first[1]] == [None, None, False, None, False]


def test_the_catalog_has_no_answer_even_if_it_is_no_secret():
    mine = course(lesson('ask = "A"\nnumber = 0.123456', 'ask = "B"\nsame_as = "lion"'))
    (listed,) = [one for one in request(mine, "catalog")["lessons"] if one["name"] == "bowl"]
    assert [one["kind"] for one in listed["exercises"]] == ["number", "rule"]
    assert "123456" not in json.dumps(listed)
    assert "lion" not in json.dumps(listed)


GOAL = 'ask = "A"\ngoal = { below = 1e-6, within = 40 }'
START = 'sliders = [{ label = "Start", setting = "start.x", range = [-4, 4] }]'
SHOWN = f"{BOWL}, rules = [{json.dumps(DESCENT.replace('lr *', 'lr / 3 *'))}]"
MISTAKES = {
    r"\[1\].same_as: Unknown method 'nestrov'. Did you": lesson('ask = "A"\nsame_as = "nestrov"'),
    r"\[1\].same_as: Line 1": lesson('ask = "A"\nsame_as = "def f(x:"'),
    r"\[1\].same_as: Muon works on weight matrices": lesson('ask = "A"\nsame_as = "muon"'),
    r"\[1\].rule: Line 1": lesson('ask = "A"\nsame_as = "adam"\nrule = "x +"'),
    r"\[1\].rule: .* already right": lesson(f'ask = "A"\nsame_as = "gd"\nrule = """{DESCENT}"""'),
    "both `same_as` and `number`": lesson('ask = "A"\nsame_as = "adam"\nnumber = 1'),
    "`rule` needs `same_as` or `goal`": lesson(f'ask = "A"\nrule = """{DESCENT}"""'),
    "`tolerance` needs a `number`": lesson('ask = "A"\ntolerance = 0.1'),
    "tolerance: It must be less than 1": lesson(f"{NUMBER}\ntolerance = 2"),
    "Give the answer as `number`": lesson('ask = "A"\nanswer = 1'),
    "goal.withn: .*Did you mean 'within'": lesson(GOAL.replace("within", "withn")),
    "nothing to move": lesson(GOAL, more=START),
    "own settings meet it": lesson(GOAL.replace("1e-6", "10")),
    "shows only 60 updates": lesson(GOAL.replace("40", "61")),
    "Unknown method 'adam'": lesson(GOAL.replace("40", '40, method = "adam"')),
    r"\[2\]: It asks the same as exercise 1": lesson('ask = "A"', 'ask = "A"\nname = "b"'),
    "same name": lesson('ask = "A"\nname = "a"', 'ask = "B"\nname = "a"'),
    "students can read": lesson('ask = "A"\nsame_as = "mine"\nsecret = true', scenario=SHOWN),
    r"\[\[bowl.exercises\]\]": lesson() + '[[exercises]]\nask = "A"',
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_teachers_mistake_is_refused_with_its_place(words):
    with pytest.raises(ValueError, match=f"course.toml, lesson 'bowl', .*{words}"):
        course(MISTAKES[words])


@pytest.mark.parametrize("gap", [None, "pass", "return x", "return x - ... * gradient(x)"])
def test_students_may_start_from_a_rule_with_a_gap(gap):
    start = f'rule = """{rule(gap)}"""' if gap else ""
    mine = course(lesson(f'ask = "A"\nsame_as = "gd"\n{start}'))
    texts = [mine.get("bowl").exercises[0].rule, DESCENT]
    assert [check(mine, text)["is_right"] for text in texts] == [False, True]
