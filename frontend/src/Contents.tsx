import { useRef, useState } from "preact/hooks";
import { IconButton } from "./controls/IconButton.tsx";
import { Label } from "./draw/Prose.tsx";
import type { Lesson } from "./model/answers.ts";
import { tabsOf, useLab } from "./model/lab.ts";

export function Tick() {
  return (
    <svg class="tick" viewBox="0 0 12 12" aria-hidden="true">
      <path d="M2 6.5l3 3 5-7" />
    </svg>
  );
}

/** The whole course by chapter, with the lessons that are done. */
export function Contents() {
  const { catalog, progress, homework } = useLab();
  const hasHomework = homework.tasks.length > 0;
  const dialog = useRef<HTMLDialogElement>(null);
  const [shown, show] = useState(false);
  const { name, order, chapters } = catalog.course;
  const lessons = tabsOf(catalog);
  const taught = lessons.filter(({ free }) => !free);
  const done = taught.filter(progress.isDone).length;
  const close = () => dialog.current!.close();

  function open() {
    show(true);
    dialog.current!.showModal();
  }

  return (
    <>
      <button type="button" class="opens-contents" aria-haspopup="dialog" onClick={open}>
        Contents
        {done > 0 && <small aria-hidden="true">{done}/{taught.length}</small>}
      </button>
      <dialog
        ref={dialog}
        class="card contents"
        aria-label="Contents"
        onClose={() => show(false)}
        onClick={({ target }) => target === dialog.current && close()}
      >
        <div>
          <div class="panel-head">
            <h2>{name}</h2>
            <span class="switches">
              {shown && <small role="status">{done} of {taught.length} lessons done</small>}
              <IconButton icon="close" label="Close" onClick={close} />
            </span>
          </div>
          {shown && (
            <>
              <div class="chapters">
                {(chapters.length ? chapters : [{ title: "", lessons: order }]).map((one, i) => (
                  <section key={i}>
                    {one.title && (
                      <h3>
                        {i + 1}. <Label text={one.title} />
                      </h3>
                    )}
                    {lessons.filter(({ name }) => one.lessons.includes(name)).map((lesson) => (
                      <Entry key={lesson.name} {...{ lesson, close }} />
                    ))}
                  </section>
                ))}
              </div>
              <p class="note">
                A lesson is done once you have run its questions{hasHomework &&
                  " and done its exercises"}. Only this browser knows.{" "}
                <button type="button" class="link" onClick={progress.forget}>Start afresh</button>
                {" "}
                {hasHomework && "(This keeps your answers. To erase those, see Hand in.) "}
                {progress.recall && (
                  <button type="button" class="link undo" onClick={progress.recall}>
                    Undo: bring my progress back
                  </button>
                )}
              </p>
            </>
          )}
        </div>
      </dialog>
    </>
  );
}

function Entry({ lesson, close }: { lesson: Lesson; close(): void }) {
  const { latest, visit, progress } = useLab();
  const done = progress.isDone(lesson);
  return (
    <button
      type="button"
      class="entry"
      aria-current={lesson.name === latest().lesson ? "page" : undefined}
      onClick={() => {
        close();
        visit(lesson.name);
      }}
    >
      <span class={lesson.free ? "mark free" : "mark"}>{done && <Tick />}</span>
      <b>
        <Label text={lesson.tab} />
      </b>
      {done && <small class="done">done</small>}
      {lesson.title !== lesson.tab && (
        <small class="about">
          <Label text={lesson.title} />
        </small>
      )}
    </button>
  );
}
