import { useEffect, useMemo, useReducer } from "preact/hooks";
import type { Host } from "../hosts/host.ts";
import type { Answer, Catalog, Experiment, Lesson, Verdict } from "../model/answers.ts";
import { tabsOf } from "../model/lab.ts";
import { omit } from "../model/scenario.ts";
import { Store } from "./store.ts";
import {
  answerOf,
  isBlank,
  isEntryOf,
  isUntouched,
  type Task,
  tasksOf,
  withAnswer,
  withPrediction,
} from "./work.ts";

/** An answer is checked once it has stood for this long. */
const PAUSE_MS = 250;

/** "saved" is an answer of which the page cannot know whether it is right. */
export type Standing = "unanswered" | "unchecked" | "wrong" | "right" | "saved";

const idOf = ({ lesson, exercise }: Task) => JSON.stringify([lesson.name, exercise.key]);

const questionOf = (task: Task, { text, sliders }: Answer) =>
  JSON.stringify([idOf(task), text, sliders]);

/** A student's answers, and Python's verdicts. A verdict is looked up by the very answer that it
 * was given for. None is stored, so none outlives a change to the course. */
export class Homework {
  readonly store: Store;
  /** Every exercise of the course. In a replay, none can be done. */
  readonly tasks: Task[];
  /** By lesson, the exercise that the student has turned to. Below 0 are its predictions. */
  private places = new Map<string, number>();
  private drops = new Map<string, { saved: Answer; draft: Answer }>();
  private verdicts = new Map<string, Verdict>();
  /** The answer on screen, which for a goal need not be the saved one. */
  private watched?: [Task, Answer];
  /** The tries at a goal that were made since the page opened. */
  private fresh = new WeakSet<Answer>();
  private timer?: ReturnType<typeof setTimeout>;
  private isChecking = false;

  constructor(private host: Host, catalog: Catalog, private redraw: () => void) {
    this.tasks = host.live ? tabsOf(catalog).flatMap(tasksOf) : [];
    this.store = new Store(host, catalog, () => {
      this.checkSoon();
      redraw();
    });
    if (this.tasks.length) this.store.read();
  }

  saved({ lesson, exercise }: Task): Answer {
    const entry = this.store.work.answers.findLast(isEntryOf(lesson, exercise));
    return entry?.answer ?? answerOf(exercise.rule);
  }

  /** What the student last entered. */
  latest(task: Task): Answer {
    return this.store.drafts[idOf(task)] ?? this.saved(task);
  }

  verdict(task: Task, answer: Answer): Verdict | undefined {
    return this.verdicts.get(questionOf(task, answer));
  }

  standing(task: Task): Standing {
    const answer = this.saved(task);
    if (isBlank(answer) || isUntouched(task, answer)) return "unanswered";
    if (task.exercise.kind === "text") return "saved";
    const verdict = this.verdict(task, answer);
    if (!verdict) return "unchecked";
    return verdict.is_right === null ? "saved" : verdict.is_right ? "right" : "wrong";
  }

  isDone = (task: Task) => ["right", "saved"].includes(this.standing(task));

  /** The names of the lessons that have exercises, all of them done. */
  doneLessons(): string[] {
    const lessons = [...new Set(this.tasks.map(({ lesson }) => lesson))];
    return lessons.filter((lesson) => tasksOf(lesson).every(this.isDone)).map(({ name }) => name);
  }

  /** Unless the student has turned elsewhere, the exercise that they last worked on. */
  placeIn(lesson: Lesson): number {
    if (!this.places.has(lesson.name)) {
      const last = this.store.work.answers.findLast((entry) => entry.lesson === lesson.name);
      const place = lesson.exercises.findIndex(({ key }) => key === last?.key);
      this.places.set(lesson.name, lesson.experiments.length ? place : Math.max(place, 0));
    }
    return this.places.get(lesson.name)!;
  }

  turnTo(lesson: Lesson, place: number) {
    this.places.set(lesson.name, place);
    this.redraw();
  }

  save(task: Task, answer: Answer) {
    this.store.edit(({ work, drafts }) => ({
      work: withAnswer(work, task, answer),
      drafts: omit(drafts, idOf(task)),
    }));
  }

  /** Saves a try at a goal, unless that might lose an answer which meets it. */
  attempt(task: Task, answer: Answer) {
    this.fresh.add(answer);
    if (this.mayReplace(task, answer)) return this.save(task, answer);
    this.store.edit(({ drafts }) => ({ drafts: { ...drafts, [idOf(task)]: answer } }));
  }

  /** Starts an exercise again. */
  drop(task: Task) {
    this.drops.set(idOf(task), { saved: this.saved(task), draft: this.latest(task) });
    this.save(task, answerOf(task.exercise.rule));
  }

  dropped(task: Task) {
    return this.drops.get(idOf(task));
  }

  clear() {
    this.drops.clear();
    this.store.clear();
  }

  predict(lesson: Lesson, experiment: Experiment, choice: string) {
    if (!this.tasks.length) return;
    this.store.edit(({ work }) => ({ work: withPrediction(work, lesson, experiment, choice) }));
  }

  /** A rule that the student has written outside the exercises, in place of its earlier text. */
  noteRule = (lesson: string, before: string, after?: string) => {
    if (!this.tasks.length) return;
    this.store.edit(({ work }) => {
      const rest = work.rules.filter(({ text }) => text !== before && text !== after);
      return { work: { ...work, rules: after ? [...rest, { lesson, text: after }] : rest } };
    });
  };

  /** Has this answer checked before the others. */
  watch(task: Task, answer: Answer) {
    this.watched = [task, answer];
    this.checkSoon();
  }

  private mayReplace(task: Task, answer: Answer): boolean {
    if (task.exercise.secret) return false; // Only the student can choose.
    if (this.verdict(task, answer)?.is_right) return true;
    const standing = this.standing(task);
    if (standing === "unanswered") return !this.store.isMatching;
    return standing === "wrong" || (standing === "unchecked" && this.fresh.has(this.saved(task)));
  }

  private checkSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(), PAUSE_MS);
  }

  /** Asks about one answer at a time, until all have their verdicts. */
  private async check() {
    if (this.isChecking) return;
    this.isChecking = true;
    for (let next; (next = this.unchecked());) {
      const [task, answer] = next;
      const request = { lesson: task.lesson.name, exercise: task.exercise.key, answer };
      const verdict = await this.host.ask("check", request)
        .catch(({ message }) => ({ is_right: false, message, line: null }));
      this.verdicts.set(questionOf(task, answer), verdict);
      this.redraw();
    }
    this.isChecking = false;
    for (const task of this.tasks) {
      const draft = this.store.drafts[idOf(task)];
      if (draft && this.mayReplace(task, draft)) this.save(task, draft);
    }
  }

  private unchecked(): [Task, Answer] | undefined {
    const answers = this.tasks.flatMap((task): [Task, Answer][] => [
      [task, this.saved(task)],
      [task, this.latest(task)],
    ]);
    return [...this.watched ? [this.watched] : [], ...answers].find(([task, answer]) =>
      task.exercise.kind !== "text" && !isBlank(answer) && !isUntouched(task, answer) &&
      !this.verdict(task, answer)
    );
  }
}

export function useHomework(host: Host, catalog: Catalog): Homework {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const homework = useMemo(() => new Homework(host, catalog, redraw), [host, catalog]);
  useEffect(() => {
    if (!homework.tasks.length) return;
    addEventListener("storage", homework.store.read);
    return () => removeEventListener("storage", homework.store.read);
  }, [homework]);
  return homework;
}
