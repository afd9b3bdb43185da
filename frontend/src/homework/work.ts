/** A student's work. The browser keeps the same object that is handed in. */

import type { Answer, Catalog, Exercise, Experiment, HandIn, Lesson } from "../model/answers.ts";

export type Work = HandIn;

/** An exercise, and the lesson within which its key is unique. */
export interface Task {
  lesson: Lesson;
  exercise: Exercise;
}

export const tasksOf = (lesson: Lesson): Task[] =>
  lesson.exercises.map((exercise) => ({ lesson, exercise }));

export const same = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);

export function blankWork({ course }: Catalog): Work {
  const lists = { answers: [], predictions: [], rules: [] };
  return { format: "ravine hand-in", version: 1, course: course.name, student: "", ...lists };
}

export const answerOf = (text?: string | null, sliders = {}): Answer => ({
  text: text ?? "",
  sliders,
});

export const isBlank = ({ text, sliders }: Answer) => !text.trim() && !Object.keys(sliders).length;

/** Whether this is how the exercise opens. */
export const isUntouched = ({ exercise }: Task, answer: Answer) =>
  same(answer, answerOf(exercise.rule));

export const givenAnswers = ({ answers }: Work) => answers.filter(({ answer }) => !isBlank(answer));

type Entry = Work["answers" | "predictions"][number];

export const isEntryOf = (lesson: Lesson, { key }: Exercise | Experiment) => (entry: Entry) =>
  entry.lesson === lesson.name && entry.key === key && !entry.is_left_over;

/** What Python needs to find a question again, once the teacher has reworded or moved it. */
function placeOf(lesson: Lesson, asked: Exercise | Experiment, among: { key: string }[]) {
  const others = among.map(({ key }) => key).filter((key) => key !== asked.key);
  return { lesson: lesson.name, key: asked.key, ask: asked.words, others, is_left_over: false };
}

/** The newest answer goes last, which is the one that Python prefers. */
export function withAnswer(work: Work, task: Task, answer: Answer): Work {
  const { lesson, exercise } = task;
  const rest = work.answers.filter((entry) => !isEntryOf(lesson, exercise)(entry));
  const entry = { ...placeOf(lesson, exercise, lesson.exercises), kind: exercise.kind, answer };
  return { ...work, answers: isUntouched(task, answer) ? rest : [...rest, entry] };
}

/** Only a question's first prediction is kept. */
export function withPrediction(
  work: Work,
  lesson: Lesson,
  asked: Experiment,
  choice: string,
): Work {
  if (work.predictions.some(isEntryOf(lesson, asked))) return work;
  const entry = { ...placeOf(lesson, asked, lesson.experiments), choice };
  return { ...work, predictions: [...work.predictions, entry] };
}

/** Both works in one, for Python to match. Where they differ, `preferred` wins. */
export function joined(preferred: Work, other: Work): Work {
  const rules = other.rules.filter((rule) => !preferred.rules.some((one) => same(one, rule)));
  return {
    ...preferred,
    student: preferred.student || other.student,
    answers: [...givenAnswers(other), ...givenAnswers(preferred)],
    predictions: [...preferred.predictions, ...other.predictions],
    rules: [...preferred.rules, ...rules],
  };
}
