import type { Catalog, Kind } from "../model/answers.ts";
import { LOOKS, omit, pick, type Scenario } from "../model/scenario.ts";
import { questionOf } from "../model/useAnswer.ts";
import { decode, type Host, Refusal } from "./host.ts";

/** What `Workbench.saved` gives: one scenario, then that of each of its lesson's questions. */
export interface Saved {
  catalog: string;
  /** A reply is a place in `texts`. */
  scenes: { asked: object; scenario: Scenario; replies: Record<string, number> }[];
  texts: string[];
}

export function replayHost({ catalog, scenes, texts }: Saved): Host {
  const known = decode<Catalog>(catalog);
  const substance = (partial: object) => JSON.stringify(omit({ ...partial }, ...LOOKS));

  function replyTo(kind: Kind, request: Scenario): string | undefined {
    if (kind === "catalog") return catalog;
    if (kind === "open") {
      const scene = scenes.find(({ asked }) => substance(asked) === substance(request)) ??
        scenes[0];
      const looks = pick(request, LOOKS.filter((field) => field in request));
      return JSON.stringify({ answer: { ...scene.scenario, ...looks } });
    }
    // Every reply was saved with the parts of a step, which a reader may switch on.
    const question = (one: Scenario) => questionOf(known, kind, { ...one, parts: true });
    const scene = scenes.find(({ scenario }) => question(scenario) === question(request));
    return scene && texts[scene.replies[kind]];
  }

  return {
    live: false,
    ownsPage: true,
    ask(kind, request) {
      return Promise.resolve(replyTo(kind, request as Scenario)).then((reply) => {
        if (!reply) throw new Refusal("A saved replay does not hold this. It needs the lab.");
        return decode(reply);
      });
    },
    stored: () => ({}),
    store() {},
    onStored: () => () => {},
  };
}
