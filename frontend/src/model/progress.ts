import { useMemo, useState } from "preact/hooks";
import type { Experiment, Lesson } from "./answers.ts";
import { withStorage } from "./storage.ts";

/** A lesson is done once each of its questions has been run or, if it has none, once opened. */
export interface Progress {
  isDone(lesson: Lesson): boolean;
  note(lesson: Lesson, question?: Experiment): void;
  forget(): void;
}

/** By its words, so that a question that the teacher adds or rewrites is still to do. */
const entryOf = (lesson: Lesson, question?: Experiment) =>
  JSON.stringify([lesson.name, question?.ask]);

/** The browser remembers it, a line for each entry, under the course's name. */
export function useProgress(course: string): Progress {
  const key = `ravine-done ${course}`;
  const stored = () => withStorage((storage) => storage.getItem(key)?.split("\n")) ?? [];
  const [entries, setEntries] = useState(stored);
  function keep(entries: string[]) {
    setEntries(entries);
    withStorage((storage) => storage.setItem(key, entries.join("\n")));
  }
  return useMemo(() => ({
    isDone: (lesson) =>
      (lesson.experiments.length ? lesson.experiments : [undefined])
        .every((question) => entries.includes(entryOf(lesson, question))),
    note(lesson, question) {
      // Another window may have stored more meanwhile.
      if (!lesson.free) keep([...new Set([...stored(), ...entries, entryOf(lesson, question)])]);
    },
    forget: () => keep([]),
  }), [entries]);
}
