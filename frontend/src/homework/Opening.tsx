/** Work that comes into this browser, or leaves it. */

import { useState } from "preact/hooks";
import { plural } from "../draw/format.ts";
import { useLab } from "../model/lab.ts";
import type { Stored } from "./store.ts";
import { givenAnswers, joined, type Work } from "./work.ts";

const LARGEST_FILE = 2 ** 20;

const inWords = (work: Work) =>
  plural(givenAnswers(work).length, "answer") + (work.student && ` by ${work.student}`);

export function NotKept() {
  const { store } = useLab().homework;
  if (store.isKept) return null;
  return (
    <p class="refusal not-kept" role="alert">
      This browser is not storing your work. Before you close the page, save it with “Hand in”.
    </p>
  );
}

/** Opens a file that was handed in. If there is work here already, the student chooses. */
export function OpenFile() {
  const { store } = useLab().homework;
  const [step, setStep] = useState<
    { said?: string; refusal?: string; offered?: Work; before?: Stored }
  >({});
  const refuse = ({ message }: Error) => setStep({ refusal: message });

  function take(work: Work, said: string, drafts: Stored["drafts"] = {}) {
    const before = { work: store.work, drafts: store.drafts };
    store.edit(() => ({ work, drafts }));
    setStep({ said, before });
  }

  async function open(file: File) {
    if (file.size > LARGEST_FILE) throw new Error("This file is too large to be a hand-in.");
    setStep({ said: "Opening…" });
    const work = await store.matched(await file.text());
    store.read();
    if (givenAnswers(store.work).length || store.work.rules.length) setStep({ offered: work });
    else take(await store.matched(joined(work, store.work)), `Opened ${inWords(work)}.`);
  }

  async function add(work: Work) {
    const both = await store.matched(joined(store.work, work));
    take(both, "Added what was missing here.", store.drafts);
  }

  const { said, refusal, offered, before } = step;
  return (
    <>
      <label class="drop">
        <b>Open a saved file</b> to go on with work from another device.
        <input
          type="file"
          accept=".json,application/json"
          onChange={({ currentTarget: input }) => {
            if (input.files![0]) open(input.files![0]).catch(refuse);
            input.value = "";
          }}
        />
      </label>
      <div class="opened" role="status">
        {refusal && <p class="refusal">That file was not opened. {refusal}</p>}
        {offered && (
          <div class="switches">
            <p>The file has {inWords(offered)}. This browser has {inWords(store.work)}.</p>
            <button type="button" onClick={() => add(offered).catch(refuse)}>
              Keep these, and add what is missing
            </button>
            <button type="button" onClick={() => take(offered, `Opened ${inWords(offered)}.`)}>
              Replace these with the file's
            </button>
            <button type="button" onClick={() => setStep({})}>Cancel</button>
          </div>
        )}
        {said && (
          <p>
            {said} {before && (
              <button
                type="button"
                class="link"
                onClick={() => {
                  store.edit(() => before);
                  setStep({ said: "Your work is as it was." });
                }}
              >
                Undo
              </button>
            )}
          </p>
        )}
      </div>
    </>
  );
}

/** Only the student can tell a course that was renamed or moved from another course. */
export function Elsewhere() {
  const { store } = useLab().homework;
  const [refusal, setRefusal] = useState("");
  const [taken, setTaken] = useState<string[]>([]);

  async function bringIn(key: string, other: Work) {
    const work = await store.matched(joined(store.work, other));
    store.edit(() => ({ work }));
    setTaken([...taken, key]);
  }

  return (
    <>
      {store.elsewhere().filter(({ key }) => !taken.includes(key)).map(({ key, work, isMoved }) => (
        <p key={key} class="note">
          This browser has {inWords(work)} for “{work.course}”,{" "}
          {isMoved ? "at another address" : "which was at this address"}.{" "}
          <button
            type="button"
            class="link"
            onClick={() =>
              bringIn(key, work).catch(({ message }) => setRefusal(message))}
          >
            It is this course: bring them in
          </button>
        </p>
      ))}
      {refusal && <p class="refusal" role="alert">{refusal}</p>}
    </>
  );
}

/** For a shared computer. It has no undo, which would hand the work to the next student. */
export function Clearing() {
  const { host, homework, progress, writing, reset } = useLab();
  const [isAsking, ask] = useState(false);

  function clear() {
    homework.clear();
    progress.forget();
    writing.forget();
    ask(false);
    if (!host.ownsPage) return reset();
    // The link, the other lessons' pictures and the editor's undo hold answers too.
    history.replaceState(null, "", location.pathname + location.search);
    location.reload();
  }

  return (
    <div class="switches">
      <span class="note" role="status">
        {isAsking
          ? "This erases your name, answers and progress, for good. Save your file first."
          : "On a shared computer?"}
      </span>
      <button type="button" class={isAsking ? undefined : "link"} onClick={() => ask(!isAsking)}>
        {isAsking ? "Keep my work" : "Clear my work"}
      </button>
      {isAsking && <button type="button" class="erase" onClick={clear}>Erase it</button>}
    </div>
  );
}
