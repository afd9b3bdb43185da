import type { Scenario } from "../model/scenario.ts";
import { addressOf, decode, type Host } from "./host.ts";

const PATIENCE_MS = 4000;
const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 200;
const SILENT = "Python is not answering. The kernel is busy with a cell, or has been stopped; " +
  "after a restart, run this cell again.";

/** The part of anywidget's model that the lab uses. */
export interface Model {
  get(name: "scenario"): Scenario;
  set(name: "scenario", value: Scenario): void;
  save_changes(): void;
  send(message: object): void;
  on(event: string, listener: (message: { id: string; reply?: string }) => void): void;
  off(event: string, listener: () => void): void;
}

export function notebookHost(model: Model): Host {
  const pending = new Map<string, (reply?: string) => void>();
  // Every view of a widget hears every reply, so each marks its own requests.
  const view = Math.random().toString(36);
  let requests = 0;
  let storing = false;

  model.on("msg:custom", ({ id, reply }) => pending.get(id)?.(reply));

  /** Sends one message, and gives what Python says to it: the reply, or nothing yet. */
  function exchange(id: string, message: object): Promise<string | undefined> {
    const timer = setTimeout(() => host.onSilence?.(SILENT), PATIENCE_MS);
    return new Promise((resolve) => {
      pending.set(id, (reply) => {
        clearTimeout(timer);
        pending.delete(id);
        host.onSilence?.("");
        resolve(reply);
      });
      model.send({ id, ...message });
    });
  }

  /** Python speaks only when spoken to, so the page asks until the reply is ready. */
  async function replyTo(kind: string, request: object, signal?: AbortSignal): Promise<string> {
    const id = `${view}/${requests++}`;
    let reply = await exchange(id, { kind, request: JSON.stringify(request) });
    for (let pause = FIRST_PAUSE_MS; reply === undefined; pause *= 1.3) {
      await new Promise((resume) => setTimeout(resume, Math.min(pause, LONGEST_PAUSE_MS)));
      if (signal?.aborted) {
        model.send({ id, abandoned: true });
        break;
      }
      reply = await exchange(id, {});
    }
    signal?.throwIfAborted();
    return reply!;
  }

  const host: Host = {
    live: true,
    ownsPage: false,
    ask: async (kind, request, signal) => decode(await replyTo(kind, request, signal)),
    editorAddress: async () => addressOf(decode<string>(await replyTo("editor", {}))),
    stored: () => model.get("scenario"),
    store(scenario) {
      storing = true;
      model.set("scenario", scenario);
      storing = false;
      // The kernel takes messages in order, and the picture's request should be the first.
      setTimeout(() => model.save_changes());
    },
    onStored(listener) {
      const changed = () => storing || listener();
      model.on("change:scenario", changed);
      return () => model.off("change:scenario", changed);
    },
  };
  return host;
}
