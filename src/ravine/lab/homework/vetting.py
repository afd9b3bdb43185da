"""Refuses an exercise that could not be marked, or that is done before a student begins."""

import re

from ravine import rules
from ravine.lab.homework import same_as
from ravine.lab.homework.checking import Checker
from ravine.lab.homework.goal import by_sliders
from ravine.lab.homework.sliders import movable
from ravine.lab.homework.work import Answer
from ravine.lab.lessons import Lesson
from ravine.lab.lessons.course import located
from ravine.lab.lessons.exercise import Exercise, Goal
from ravine.lab.lessons.fields import one_of
from ravine.lab.model.scene import Scene


def vet(lesson: Lesson, scene: Scene, file: str) -> None:
    """`scene` is the lesson's, as that opens."""
    for number, exercise in enumerate(lesson.exercises, 1):
        place, checker = f"exercises[{number}]", Checker(exercise, lesson, scene)
        with located(file, lesson.name, place):
            _check_distinct(exercise, lesson.exercises[: number - 1])
        if exercise.same_as is not None:
            with located(file, lesson.name, f"{place}.same_as"):
                _check_model(checker)
        if exercise.goal:
            with located(file, lesson.name, f"{place}.goal"):
                _check_goal(exercise.goal, checker)
        if exercise.rule is not None:
            with located(file, lesson.name, f"{place}.rule"):
                _check_starting_rule(exercise.rule, checker)


def _check_distinct(exercise: Exercise, earlier: tuple[Exercise, ...]) -> None:
    for number, other in enumerate(earlier, 1):
        if other.words == exercise.words and not (other.name and exercise.name):
            raise ValueError(f"It asks the same as exercise {number}. Give each a `name`.")
        if other.key == exercise.key:
            raise ValueError(f"It has the same name as exercise {number}. Choose another.")


def _check_model(checker: Checker) -> None:
    model = checker.model()
    same_as.try_out(model, checker.on_screen)
    if not same_as.can_be_compared(model):
        raise ValueError(
            "On the losses that answers are tried on, this rule gives no number, or one that "
            "rounding decides."
        )
    in_sight = [*checker.lesson.scenario.get("rules", ())]
    in_sight += [text for one in checker.lesson.experiments for text in one.change.get("rules", ())]
    if checker.exercise.secret and model.text in [rules.rule(text).text for text in in_sight]:
        raise ValueError(
            "It is secret, but students can read the lesson's `rules`. Move the text here."
        )


def _check_goal(goal: Goal, checker: Checker) -> None:
    scene, takes_rule = checker.scene, checker.exercise.rule is not None
    if scene.tunes_each_method:
        raise ValueError("A goal needs a formula or a network as the loss.")
    if goal.within > scene.problem.steps:
        raise ValueError(
            f"The lesson shows only {scene.problem.steps:,} updates. "
            f"Give its scenario steps = {2 * goal.within}."
        )
    if takes_rule and goal.method:
        raise ValueError("With a `rule`, it is the student's rule that counts. Leave out `method`.")
    if takes_rule and not scene.objective.shows_coordinates:
        raise ValueError("A goal for a `rule` needs a formula as the loss.")
    if takes_rule:
        return
    keys = [one_of("method", scene.methods, goal.method)] if goal.method else [*scene.methods]
    paths = movable(checker.lesson, scene)
    if not any(_moves(path, key, scene) for path in paths for key in keys):
        raise ValueError(
            "A student has nothing to move. Give the lesson a slider for a setting of the method, "
            "or the exercise a `rule`."
        )
    if (verdict := by_sliders(goal, scene))["is_right"]:
        raise ValueError(f"The lesson's own settings meet it. {verdict['message']}")


def _moves(path: tuple[str, ...], key: str, scene: Scene) -> bool:
    """Whether this slider changes a setting of this method."""
    if path[0] == "own":
        return path[1] == key
    return path[0] in scene.methods[key].rule.settings and path[0] not in scene.own.get(key, {})


def _check_starting_rule(text: str, checker: Checker) -> None:
    """It must run, unless the teacher has left a gap for the student to fill."""
    has_gap = "def " in text and ("gradient(" not in text or re.search(r"\.\.\.|\bpass\b", text))
    if not has_gap:
        same_as.try_out(rules.rule(text), checker.on_screen)
    if checker.check(Answer(text=text))["is_right"]:
        raise ValueError("The rule that students start from is already right. Give another.")
