import { Tick } from "../Contents.tsx";
import { Prose } from "../draw/Prose.tsx";
import { Editor } from "../editor/Editor.tsx";
import { useLab } from "../model/lab.ts";
import { LOOKS, pick } from "../model/scenario.ts";
import { Experiments } from "../panels/Experiments.tsx";
import { type AnswerProps, Earlier, RuleAnswer, StartAgain, TypedAnswer } from "./answers.tsx";
import { GoalAnswer } from "./Goal.tsx";
import { Elsewhere, NotKept } from "./Opening.tsx";
import { answerIn, takesRule, useRuleInPicture } from "./picture.ts";
import { givenAnswers, type Task, tasksOf } from "./work.ts";

const ANSWERS = { rule: RuleAnswer, goal: GoalAnswer, number: TypedAnswer, text: TypedAnswer };

/** What a lesson asks. One that has both predictions and exercises shows them in turn, since both
 * use the picture. */
export function Questions() {
  const { lesson, homework, latest, open } = useLab();
  const tasks = tasksOf(lesson);
  const place = homework.placeIn(lesson);
  const task = tasks[place] as Task | undefined;
  const typed = task && takesRule(task) ? homework.latest(task).text : undefined;
  // Where a rule is not required, there is no editor until the student asks for one.
  const text = task?.exercise.rule === null ? typed || undefined : typed;
  const mistake = useRuleInPicture(place, text);
  if (!tasks.length) return <Experiments />;

  const turnTo = (place: number) => () => homework.turnTo(lesson, place);
  /** A prediction leaves the picture at its own settings, and the exercises speak of the lesson's. */
  function leavePredictions() {
    if (task) return;
    open({ lesson: lesson.name, ...pick(latest(), LOOKS) });
    homework.turnTo(lesson, 0);
  }

  return (
    <>
      {lesson.experiments.length > 0 && (
        <div class="chips parts">
          <button type="button" aria-pressed={!task} onClick={turnTo(-1)}>Predictions</button>
          <button type="button" aria-pressed={!!task} onClick={leavePredictions}>
            Exercises ({tasks.filter(homework.isDone).length} of {tasks.length} done)
          </button>
        </div>
      )}
      {!task && <Experiments onward={leavePredictions} />}
      {task && (
        <section class={`card exercises ${task.exercise.kind}`}>
          <div class="panel-head">
            <h2>{tasks.length > 1 ? `Exercise ${place + 1} of ${tasks.length}` : "Exercise"}</h2>
            <span class="numbers">
              {tasks.length > 1 && tasks.map((one, i) => (
                <button
                  key={i}
                  type="button"
                  class={homework.isDone(one) ? "answered" : undefined}
                  aria-label={`Exercise ${i + 1}${homework.isDone(one) ? ", done" : ""}`}
                  aria-current={i === place}
                  onClick={turnTo(i)}
                >
                  {i + 1}
                </button>
              ))}
            </span>
          </div>
          <p id="exercise">
            <Prose text={task.exercise.ask} />
          </p>
          <Answering key={place} {...{ task, text, mistake }} />
        </section>
      )}
    </>
  );
}

function Answering(props: AnswerProps) {
  const { host, lesson, scenario, preset, homework, progress } = useLab();
  const { task, text } = props;
  const { store } = homework;
  const place = homework.placeIn(lesson);
  if (!host.live) {
    return (
      <>
        {text && (
          <Editor text={answerIn(scenario, preset) ?? text} onChange={() => {}} label="Rule" />
        )}
        <p class="note">A saved replay cannot take an answer. Open this lesson in the lab.</p>
      </>
    );
  }
  const Answer = ANSWERS[task.exercise.kind];
  const isLast = place + 1 === lesson.exercises.length;
  return (
    <>
      <Answer {...props} />
      {homework.standing(task) === "unanswered" && <Earlier task={task} />}
      <NotKept />
      {!givenAnswers(store.work).length && <Elsewhere />}
      <div class="switches">
        {!isLast && (
          <button
            type="button"
            class={homework.isDone(task) ? "primary" : undefined}
            onClick={() => homework.turnTo(lesson, place + 1)}
          >
            Next exercise
          </button>
        )}
        {isLast && progress.isDone(lesson) && (
          <small class="done">
            <Tick /> Lesson done
          </small>
        )}
        <StartAgain task={task} />
      </div>
    </>
  );
}
