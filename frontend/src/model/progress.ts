import { useMemo, useState } from "preact/hooks";
import { type Catalog, type Experiment, type Lesson, type Text, wordsOf } from "./answers.ts";
import { withStorage } from "./storage.ts";

/** A lesson is done once its questions have been run and its exercises done. One that has neither
 * is done once opened. */
export interface Progress {
  isDone(lesson: Lesson): boolean;
  note(lesson: Lesson, question?: Experiment): void;
  forget(): void;
  /** Takes that back. It is there from `forget` until the page is closed. */
  recall?: () => void;
}

/** By its words, so that a question that the teacher adds or rewrites is still to do. */
const entryOf = (lesson: Lesson, question?: Experiment) =>
  JSON.stringify([lesson.name, question?.ask]);

/** The letters and digits of a text, which are the same however its maths was typeset. */
const lettersOf = (text: Text) =>
  wordsOf(text).normalize("NFKD").match(/[\p{Lu}\p{Ll}\p{Lo}\p{N}]/gu)?.sort().join("");

/** Whether an entry is of this question: as it is asked now, or as the first
 * release set it, whose maths and paragraphs were elements called "maths" and "break". */
function isOf(entry: string, lesson: Lesson, question?: Experiment): boolean {
  if (entry === entryOf(lesson, question)) return true;
  if (!question) return false;
  if (!/\["(maths|break)",/.test(entry)) return false;
  const [name, ask] = JSON.parse(entry);
  return name === lesson.name && lettersOf(ask) === lettersOf(question.ask);
}

/** The browser remembers it, a line for each entry, under the course's name. Exercises are not
 * among them: `answered` names the lessons whose exercises are all done. */
export function useProgress({ course, built_in }: Catalog, answered: string[]): Progress {
  const key = `ravine-done ${course.name}`;
  const stored = () => withStorage((storage) => storage.getItem(key)?.split("\n")) ?? [];
  const [entries, setEntries] = useState(stored);
  const [forgotten, setForgotten] = useState<string[]>([]);

  function keep(entries: string[]) {
    setEntries(entries);
    withStorage((storage) => storage.setItem(key, entries.join("\n")));
  }
  // Another window may have stored more meanwhile.
  const everyEntry = () => [...new Set([...stored(), ...entries])].filter(Boolean);
  const add = (more: string[]) => keep([...new Set([...everyEntry(), ...more])]);

  function isDone(lesson: Lesson): boolean {
    if (lesson.exercises.length) {
      if (!answered.includes(lesson.name)) return false;
      if (!lesson.experiments.length) return true;
    }
    const questions = lesson.experiments.length ? lesson.experiments : [undefined];
    if (!built_in.includes(lesson.name)) {
      return questions.every((question) => entries.some((entry) => isOf(entry, lesson, question)));
    }
    // Ravine's own questions are counted, so that one which a release rewords stays done.
    const start = `[${JSON.stringify(lesson.name)},`;
    return entries.filter((entry) => entry.startsWith(start)).length >= questions.length;
  }

  function recall() {
    add(forgotten);
    setForgotten([]);
  }

  return useMemo(() => ({
    isDone,
    note: (lesson, question) => void (lesson.free || add([entryOf(lesson, question)])),
    forget() {
      setForgotten([...forgotten, ...everyEntry()]);
      keep([]);
    },
    recall: forgotten.length ? recall : undefined,
  }), [entries, forgotten, JSON.stringify(answered)]);
}
