/** The service worker. It only reads the cache: the page fills it, in `files.ts`. */

import { cacheOf } from "./files.ts";

const PATIENCE_MS = 4000;
const root = new URL(".", location.href).href;

interface FetchEvent extends Event {
  request: Request;
  respondWith(response: Promise<Response>): void;
}

/** The network's, so that a newly exported site shows at the next visit. Failing that, the copy. */
async function index(request: Request): Promise<Response> {
  const fresh = fetch(request, { cache: "no-cache" });
  const kept = await (await cacheOf(root))?.match(root);
  if (!kept) return fresh;
  return Promise.race([
    fresh.then((response) => response.status < 500 ? response : kept, () => kept),
    new Promise<Response>((resolve) => setTimeout(resolve, PATIENCE_MS, kept)),
  ]);
}

async function file(request: Request): Promise<Response> {
  return await (await cacheOf(root))?.match(request.url) ?? fetch(request);
}

addEventListener("fetch", (event) => {
  const { request } = event as FetchEvent;
  const address = request.url.split(/[?#]/)[0];
  if (request.mode === "navigate" && [root, `${root}index.html`].includes(address)) {
    (event as FetchEvent).respondWith(index(request));
  } else if (address.startsWith(`${root}files/`)) {
    (event as FetchEvent).respondWith(file(request));
  }
});
