/** The page's end of the worker. Requests wait here until Python is ready, or ready again. */

import { addressOf, type Loading } from "../host.ts";
import { download } from "./files.ts";

export interface Start {
  root: string;
  /** Each part's file and size. */
  python: Record<string, [string, number]>;
}

interface Request {
  id: number;
  kind: string;
  body: string;
  slow: boolean;
}

/** An id alone gives that request up. */
export type ToWorker = Start | Request | { id: number };
export type FromWorker =
  | { percent: number }
  | { ready: true }
  | { failure: string }
  | { id: number; reply: string };

export class Python {
  private worker?: Worker;
  private started = false;
  private ready = false;
  private requests = 0;
  private waiting = new Map<number, { request: Request; resolve(reply: string): void }>();

  constructor(
    private workerFile: string,
    private files: Start,
    private report: (loading?: Loading) => void,
  ) {}

  /** Only the first call does anything. */
  start() {
    if (this.started) return;
    this.started = true;
    this.launch();
  }

  reply(request: Omit<Request, "id">, signal?: AbortSignal): Promise<string> {
    const id = this.requests++;
    this.start();
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      this.waiting.set(id, { request: { id, ...request }, resolve });
      this.send({ id, ...request });
      signal?.addEventListener("abort", () => {
        if (this.waiting.delete(id)) this.send({ id });
        reject(signal.reason);
      });
    });
  }

  private send(message: ToWorker) {
    if (this.ready) this.worker!.postMessage(message);
  }

  private launch = async () => {
    this.report({ percent: 0 });
    try {
      // From a blob, since a browser refuses a script to which the host gives the wrong type.
      const code = await download(this.files.root, this.workerFile);
      this.worker = new Worker(addressOf(code), { type: "module" });
    } catch (error) {
      return this.fail((error as Error).message);
    }
    this.worker.onerror = ({ message }) => this.fail(message ?? "");
    this.worker.onmessage = ({ data }: MessageEvent<FromWorker>) => this.hear(data);
    this.worker.postMessage(this.files);
  };

  private hear(message: FromWorker) {
    if ("percent" in message) this.report(message);
    else if ("failure" in message) this.fail(message.failure);
    else if ("ready" in message) {
      this.ready = true;
      this.waiting.forEach(({ request }) => this.send(request));
      this.report();
    } else {
      this.waiting.get(message.id)?.resolve(message.reply);
      this.waiting.delete(message.id);
    }
  }

  private fail(cause: string) {
    const what = this.ready ? "Python has stopped" : "Python could not be loaded";
    this.ready = false;
    if (this.worker) {
      this.worker.onmessage = this.worker.onerror = null;
      this.worker.terminate();
    }
    this.report({ failure: `${what}, so the sliders cannot act. ${cause}`, retry: this.launch });
  }
}
