"""Checks one answer. The page and `ravine mark` both come here, so they give the same verdict."""

from ravine import rules
from ravine.lab.homework import goal, numbers, same_as, trials
from ravine.lab.homework.sliders import with_sliders
from ravine.lab.homework.verdict import Verdict, unmarked, wrong
from ravine.lab.homework.work import Answer
from ravine.lab.lessons import Lesson
from ravine.lab.lessons.exercise import Exercise
from ravine.lab.model.scene import Scene
from ravine.lab.model.texts import rule_named
from ravine.rules import Rule
from ravine.rules.text import RuleTextError

SAVED = "Your answer is saved."


class Checker:
    """For one exercise. `scene` is its lesson's, as that opens."""

    def __init__(self, exercise: Exercise, lesson: Lesson, scene: Scene) -> None:
        self.exercise, self.lesson, self.scene = exercise, lesson, scene
        self.on_screen = trials.on_screen(scene)

    def check(self, answer: Answer, may_tell: bool = True) -> Verdict:
        """Unless it `may_tell`, it only finds what keeps the answer from being marked."""
        if not (answer.text.strip() or (self.exercise.goal and answer.sliders)):
            return unmarked("")
        try:
            return self._verdict(answer, may_tell)
        except RuleTextError as error:
            return wrong(error.reason, error.line)
        except ValueError as error:
            return wrong(str(error))

    def _verdict(self, answer: Answer, may_tell: bool) -> Verdict:
        exercise = self.exercise
        if exercise.number is not None:
            given = numbers.read(answer.text)
            verdict = numbers.check(given, exercise.number, exercise.tolerance)
        elif exercise.goal:
            scene = with_sliders(self.scene, self.lesson, answer.sliders)
            text = answer.text if answer.text.strip() else exercise.rule
            if text and scene.objective.shows_coordinates and not exercise.goal.method:
                verdict = goal.by_rule(exercise.goal, scene, rules.rule(text))
            else:
                verdict = goal.by_sliders(exercise.goal, scene)
        elif exercise.same_as is None:
            return unmarked(SAVED)
        elif may_tell:
            verdict = same_as.check(rules.rule(answer.text), self.model(), self.on_screen)
        else:
            same_as.try_out(rules.rule(answer.text), self.on_screen)
        return verdict if may_tell else unmarked(SAVED)

    def model(self) -> Rule:
        """The rule that `same_as` stands for."""
        wanted = self.exercise.same_as or ""
        return rules.rule(wanted) if "(" in wanted else rule_named(wanted, self.scene.written)
