import { decode, type Host, Refusal } from "./host.ts";
import { storedInLink } from "./link.ts";

const RETRY_MS = 1000;
const LOST = "The lab's server is not answering, so the picture is not being updated. " +
  "Start it again with “ravine lab” and this page will carry on.";

export function serverHost(): Host {
  /** Waits out a lost server, so that whatever was asked is answered on its return. */
  async function post(kind: string, request: object, signal?: AbortSignal): Promise<string> {
    const headers = { "content-type": "application/json" };
    const body = JSON.stringify(request);
    while (true) {
      try {
        const response = await fetch(`api/${kind}`, { method: "POST", headers, body, signal });
        const text = await response.text();
        host.onSilence?.("");
        if (response.headers.get("content-type") === "application/json") return text;
        throw new Refusal(`The server answered ${response.status}: ${text}`);
      } catch (error) {
        if (error instanceof Refusal || signal?.aborted) throw error;
        host.onSilence?.(LOST);
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
      }
    }
  }

  const host: Host = {
    live: true,
    ownsPage: true,
    ask: async (kind, request, signal) => decode(await post(kind, request, signal)),
    // A browser does not try again at an address from which an import has failed.
    editorAddress: () => Promise.resolve(`./editor.js?${Date.now()}`),
    ...storedInLink(),
  };
  return host;
}
