/** The boxes that take an answer, and what stands under them. */

import { useEffect } from "preact/hooks";
import { Tick } from "../Contents.tsx";
import { shorten, typeset } from "../draw/format.ts";
import { Editor, withCode } from "../editor/Editor.tsx";
import type { Mistake } from "../hosts/host.ts";
import type { Answer, SavedAnswer, Verdict } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { slidersOf, withSliders } from "./sliders.ts";
import {
  answerOf,
  givenAnswers,
  isBlank,
  isUntouched,
  same,
  type Task,
  withAnswer,
} from "./work.ts";

const LONGEST_TEXT = 10_000;

export interface AnswerProps {
  task: Task;
  /** The student's rule, if the exercise takes one, and why the picture cannot draw it. */
  text?: string;
  mistake?: Mistake;
}

/** Python's verdict on exactly this answer, once it has come. */
export function useVerdict(task: Task, answer: Answer): Verdict | undefined {
  const { homework } = useLab();
  useEffect(() => homework.watch(task, answer), [JSON.stringify(answer)]);
  return homework.verdict(task, answer);
}

/** The wait for a verdict is outside the status, or a screen reader would speak at every key. */
export function Result({ verdict, isAwaited }: { verdict?: Verdict; isAwaited: boolean }) {
  const look = verdict?.is_right ? "right" : verdict?.is_right === false ? "wrong" : "neutral";
  return (
    <div class="result">
      <div role="status">
        {verdict?.message && (
          <p class={look}>
            {verdict.is_right && <Tick />} {withCode(typeset(verdict.message))}
          </p>
        )}
      </div>
      {isAwaited && <p class="note" aria-busy="true">Checking…</p>}
    </div>
  );
}

/** A mistake goes on its line, whether the picture or the check has found it. Any other verdict
 * stands below. */
export function CheckedRule(
  { text, mistake, verdict, onChange }: Omit<AnswerProps, "task"> & {
    verdict?: Verdict;
    onChange(text: string): void;
  },
) {
  const marked = verdict?.line ? { line: verdict.line, reason: verdict.message } : mistake;
  return <Editor label="Your rule" text={text!} mistake={marked} onChange={onChange} />;
}

export function RuleAnswer({ task, text, mistake }: AnswerProps) {
  const { homework } = useLab();
  const isGiven = homework.standing(task) !== "unanswered";
  const verdict = useVerdict(task, answerOf(text));
  const isMarked = verdict?.line || (mistake && verdict?.is_right === false);
  return (
    <>
      <CheckedRule
        {...{ text, mistake, verdict }}
        onChange={(text) => homework.save(task, answerOf(text))}
      />
      <Result verdict={isMarked ? undefined : verdict} isAwaited={isGiven && !verdict} />
    </>
  );
}

export function TypedAnswer({ task }: AnswerProps) {
  const { homework } = useLab();
  const answer = homework.saved(task);
  const isNumber = task.exercise.kind === "number";
  const checked = useVerdict(task, answer);
  const isSaved = !isNumber && !isBlank(answer) && homework.store.isKept;
  const verdict = isSaved
    ? { is_right: null, message: "Your answer is saved.", line: null }
    : checked;
  const box = {
    "aria-label": "Your answer",
    "aria-describedby": "exercise",
    autoComplete: "off",
    maxLength: LONGEST_TEXT,
    value: answer.text,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      homework.save(task, answerOf(currentTarget.value)),
  };
  return (
    <>
      {isNumber
        ? <input type="text" placeholder="Such as 0.25, 1e-3 or 1/9" spellcheck={false} {...box} />
        : <textarea rows={6} {...box} />}
      <Result verdict={verdict} isAwaited={isNumber && !isBlank(answer) && !verdict} />
    </>
  );
}

/** It can be undone until the student answers anew, or closes the page. */
export function StartAgain({ task }: { task: Task }) {
  const lab = useLab();
  const { homework, preset, latest, change } = lab;
  const saved = homework.saved(task);
  const draft = homework.latest(task);
  const dropped = homework.dropped(task);
  const isGoal = task.exercise.kind === "goal";
  const slide = (sliders: Answer["sliders"]) =>
    isGoal && change(withSliders(task.lesson, latest(), sliders));

  function startAgain() {
    homework.drop(task);
    slide(slidersOf(lab, preset!));
  }

  function undo() {
    homework.save(task, dropped!.saved);
    if (!same(dropped!.draft, dropped!.saved)) homework.attempt(task, dropped!.draft);
    slide(dropped!.draft.sliders);
  }

  const isEmpty = isUntouched(task, saved) && isUntouched(task, draft);
  if (isEmpty && !dropped) return null;
  // One button, so that it keeps the focus.
  return (
    <button type="button" class="link again" onClick={isEmpty ? undo : startAgain}>
      {isEmpty ? "Undo: bring my answer back" : "Start again"}
    </button>
  );
}

/** Python sets an answer aside if its question may now ask something else. The student can tell. */
export function Earlier({ task }: { task: Task }) {
  const { store } = useLab().homework;
  const { lesson, exercise } = task;
  if (store.isMatching && store.work.answers.some((entry) => entry.lesson === lesson.name)) {
    return <p class="note">Looking for an earlier answer…</p>;
  }
  const earlier = givenAnswers(store.work).filter((entry) =>
    entry.is_left_over && entry.lesson === lesson.name && entry.kind === exercise.kind &&
    !entry.others.includes(exercise.key)
  );
  const take = (taken: SavedAnswer) =>
    store.edit(({ work }) => {
      const answers = work.answers.filter((entry) => !same(entry, taken));
      return { work: withAnswer({ ...work, answers }, task, taken.answer) };
    });
  return (
    <>
      {earlier.map((entry, i) => (
        <p key={i} class="note">
          You answered this earlier question: “{shorten(entry.ask, 120)}”{" "}
          <button type="button" class="link" onClick={() => take(entry)}>Use that answer</button>
        </p>
      ))}
    </>
  );
}
