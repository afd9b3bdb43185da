import type { Answers, Kind } from "../model/answers.ts";
import type { Scenario } from "../model/scenario.ts";

/** Where the lab runs: behind a server, in a notebook, on a static site, or in a saved file. */
export interface Host {
  /** A saved file holds the answers to one scenario and can compute no others. */
  live: boolean;
  /** Whether the lab is the whole page, with a URL of its own. */
  ownsPage: boolean;
  /** Whether other pages may show it in a frame. */
  published?: boolean;
  /** A saved file's lesson as it opens, which need not be the scenario that was saved. */
  preset?: Scenario;
  /** Aborting `signal` rejects the promise, and Python drops the work. */
  ask<K extends Kind>(kind: K, request: object, signal?: AbortSignal): Promise<Answers[K]>;
  /** Where the editor's bundle can be imported from. A saved file has none. */
  editorAddress?(): Promise<string>;
  stored(): object;
  /** To `amend` is to make no new entry in the history. `preset` is its lesson as that opens. */
  store(scenario: Scenario, preset?: Scenario, amend?: boolean): void;
  /** Calls back when something other than this lab changes the stored scenario. */
  onStored(listener: () => void): () => void;
  /** Set by the page: hears why Python is not answering, then "" once it does. */
  onSilence?: (reason: string) => void;
  /** Set by the page: hears how far Python has loaded, then nothing once it has. */
  onLoading?: (loading?: Loading) => void;
}

export type Loading = { percent: number } | { failure: string; retry(): void };

/** For a script that has come as data. */
export const addressOf = (script: BlobPart) =>
  URL.createObjectURL(new Blob([script], { type: "text/javascript" }));

/** What is wrong with a rule's text. Lines count from 1. */
export interface Mistake {
  line: number | null;
  reason: string;
  /** The rule's text, where a scenario may have several. */
  text?: string | null;
}

/** Python said no. For a formula, `span` is the place it points at. `file` is the digest of a
 * dropped file that Python no longer has. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly span?: [number, number],
    readonly file?: string,
    readonly mistake?: Mistake,
  ) {
    super(message);
  }
}

const partial = new WeakSet<object>();

/** Whether this is an answer so far, to a request with `stream`. To ask again is to get more. */
export const isPartial = (answer: unknown) => partial.has(answer as object);

/** Reads what `ravine.lab.model.wire` writes. */
export function decode<T>(text: string): T {
  const reply = JSON.parse(text, (_, value) => {
    const base64 = value?.float64 ?? value?.int8;
    if (typeof base64 !== "string") return value;
    // The first is many times faster, and has been in browsers since 2025.
    const bytes = Uint8Array.fromBase64?.(base64) ??
      Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return value.int8 ? new Int8Array(bytes.buffer) : new Float64Array(bytes.buffer);
  });
  if ("error" in reply) throw new Refusal(reply.error, reply.span, reply.file, reply.mistake);
  if (reply.more) partial.add(reply.answer);
  return reply.answer;
}
