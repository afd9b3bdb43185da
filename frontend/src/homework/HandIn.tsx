import { useEffect, useRef, useState } from "preact/hooks";
import { Tick } from "../Contents.tsx";
import { IconButton } from "../controls/IconButton.tsx";
import { plural, shorten } from "../draw/format.ts";
import { Label } from "../draw/Prose.tsx";
import { hasNavigation } from "../hosts/link.ts";
import { wordsOf } from "../model/answers.ts";
import { tabsOf, useLab } from "../model/lab.ts";
import { download } from "../takeaway/TakeAway.tsx";
import type { Standing } from "./homework.ts";
import { Clearing, Elsewhere, NotKept, OpenFile } from "./Opening.tsx";
import { slidersInWords } from "./sliders.ts";
import { givenAnswers, isEntryOf, type Task, tasksOf, type Work } from "./work.ts";

const STANDINGS: Record<Standing, string> = {
  unanswered: "not answered",
  unchecked: "saved, being checked",
  wrong: "not right yet",
  right: "right",
  saved: "saved",
};

/** Letters and digits only, which any system and any upload form takes. */
function fileNameOf({ course, student }: Work): string {
  const plain = (text: string) =>
    [...text.normalize().match(/[\p{L}\p{M}\p{N}]+/gu)?.join("-") ?? ""].slice(0, 30).join("");
  return `${[course, student].map(plain).filter(Boolean).join("_") || "hand-in"}.json`;
}

export function HandIn() {
  const { homework, play } = useLab();
  const dialog = useRef<HTMLDialogElement>(null);
  const [shown, show] = useState(false);
  if (!homework.tasks.length) return null;
  const close = () => dialog.current!.close();

  function open() {
    play(false);
    show(true);
    dialog.current!.showModal();
  }

  return (
    <>
      <button type="button" aria-haspopup="dialog" onClick={open}>Hand in</button>
      <dialog ref={dialog} class="card hand-in" aria-label="Hand in" onClose={() => show(false)}>
        <div class="panel-head">
          <h2>Hand in</h2>
          <IconButton icon="close" label="Close" onClick={close} />
        </div>
        {shown && (
          <>
            <Checklist close={close} />
            <Saving />
            <Extras close={close} />
            <div class="devices">
              <Elsewhere />
              <OpenFile />
              <Clearing />
            </div>
          </>
        )}
      </dialog>
    </>
  );
}

function Checklist({ close }: { close(): void }) {
  const { host, catalog, lesson: here, homework, visit } = useLab();
  const { tasks, store } = homework;
  const missing = tasks.filter((task) => homework.standing(task) === "unanswered").length;
  const lessons = tabsOf(catalog);
  const made = lessons.flatMap((lesson) =>
    lesson.experiments.filter(({ choices }) => choices.length)
      .map((asked) => store.work.predictions.some(isEntryOf(lesson, asked)))
  );

  function goTo({ lesson, exercise }: Task) {
    close();
    homework.turnTo(lesson, lesson.exercises.indexOf(exercise));
    visit(lesson.name);
  }

  return (
    <>
      <p>
        <b>
          {missing
            ? `Not answered yet: ${missing} of ${plural(tasks.length, "exercise")}.`
            : "Every exercise has an answer."}
        </b>
        {made.length > 0 && ` Predictions made: ${made.filter(Boolean).length} of ${made.length}.`}
      </p>
      <ul class="checklist" aria-label="Exercises">
        {lessons.flatMap(tasksOf).map((task, i) => {
          const { lesson, exercise } = task;
          const standing = homework.standing(task);
          return (
            <li key={i}>
              <button
                type="button"
                disabled={lesson.name !== here.name && !hasNavigation(host)}
                onClick={() => goTo(task)}
              >
                <b>
                  <Label text={lesson.tab} /> {lesson.exercises.indexOf(exercise) + 1}
                </b>
                <span class="asked">{wordsOf(exercise.ask)}</span>
                <span class={`standing ${standing}`}>
                  {homework.isDone(task) && <Tick />} {STANDINGS[standing]}
                </span>
              </button>
            </li>
          );
        })}
      </ul>
    </>
  );
}

/** The file is made without Python, which may not have loaded. */
function Saving() {
  const { store } = useLab().homework;
  const { work } = store;
  const [saved, setSaved] = useState<{ name: string; work: Work }>();
  const [refusal, setRefusal] = useState("");
  useEffect(() => {
    store.matched(work).then(() => setRefusal(""), ({ message }) => setRefusal(message));
  }, [work.answers, work.rules]);

  function save(event: Event) {
    event.preventDefault();
    store.read();
    const { student } = store.work;
    const handed = { ...store.work, student: student.trim(), answers: givenAnswers(store.work) };
    const name = fileNameOf(handed);
    download(name, new Blob([JSON.stringify(handed, null, 1)], { type: "application/json" }));
    setSaved({ name, work: store.work });
  }

  return (
    <form onSubmit={save}>
      <label>
        Your name
        <input
          type="text"
          required
          pattern=".*\S.*"
          maxLength={200}
          autoComplete="off"
          value={work.student}
          onInput={({ currentTarget: { value: student } }) =>
            store.edit(({ work }) => ({ work: { ...work, student } }))}
        />
      </label>
      <button type="submit" class="primary">Save my file</button>
      <p class="note" role="status">
        {saved?.work === work
          ? <b class="done">Saved {saved.name}. Now give that file to your teacher.</b>
          : "The file holds your name, answers, rules and first predictions. Nothing is sent " +
            "anywhere: you give the file to your teacher."}
      </p>
      {refusal && <p class="refusal" role="alert">This file could not be marked. {refusal}</p>}
      <NotKept />
    </form>
  );
}

/** What else the file holds. */
function Extras({ close }: { close(): void }) {
  const { host, homework, open } = useLab();
  const { work } = homework.store;
  const leftOver = givenAnswers(work).filter(({ is_left_over }) => is_left_over);

  function explore(text: string) {
    close();
    open({ lesson: "explore", rules: [text] });
  }

  return (
    <>
      {leftOver.length > 0 && (
        <details>
          <summary>{plural(leftOver.length, "earlier answer")}, set aside</summary>
          <p class="note">The question is no longer asked, or another answer has replaced this.</p>
          {leftOver.map(({ ask, answer: { text, sliders } }, i) => (
            <div key={i} class="extra">
              <b>{shorten(ask, 300)}</b>
              <pre>{[text, slidersInWords(sliders)].filter(Boolean).join("\n")}</pre>
            </div>
          ))}
        </details>
      )}
      {work.rules.length > 0 && (
        <details>
          <summary>
            {plural(work.rules.length, "rule")} that you wrote outside the exercises
          </summary>
          {work.rules.map(({ text }, i) => (
            <div key={i} class="extra">
              <pre>{text}</pre>
              {hasNavigation(host) && (
                <button
                  type="button"
                  class="link"
                  onClick={() => explore(text)}
                >
                  Open it in Explore
                </button>
              )}
            </div>
          ))}
        </details>
      )}
    </>
  );
}
