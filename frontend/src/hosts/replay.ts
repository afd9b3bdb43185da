import { decode, type Host } from "./host.ts";

/** A saved file: `replies` holds Python's reply to each kind of request, for one scenario. */
export function replayHost(replies: Record<string, string>): Host {
  return {
    live: false,
    ownsPage: true,
    ask: (kind) => Promise.resolve(replies[kind]).then((reply) => decode(reply)),
    stored: () => ({}),
    store() {},
    onStored: () => () => {},
  };
}
