import type { Scenario } from "../model/scenario.ts";
import { decode, type Host } from "./host.ts";

const PATIENCE_MS = 4000;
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

  function exchange(kind: string, request: object): Promise<string> {
    const id = `${view}/${requests++}`;
    const timer = setTimeout(() => host.onSilence?.(SILENT), PATIENCE_MS);
    return new Promise((resolve) => {
      // Python first says that it has heard, so that long work is not taken for silence.
      pending.set(id, (reply) => {
        clearTimeout(timer);
        host.onSilence?.("");
        if (reply === undefined) return;
        pending.delete(id);
        resolve(reply);
      });
      model.send({ id, kind, request: JSON.stringify(request) });
    });
  }

  const host: Host = {
    live: true,
    ownsPage: false,
    ask: async (kind, request) => decode(await exchange(kind, request)),
    stored: () => model.get("scenario"),
    store(scenario) {
      storing = true;
      model.set("scenario", scenario);
      storing = false;
      model.save_changes();
    },
    onStored(listener) {
      const changed = () => storing || listener();
      model.on("change:scenario", changed);
      return () => model.off("change:scenario", changed);
    },
  };
  return host;
}
