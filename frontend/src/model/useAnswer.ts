import { useMemo, useRef, useState } from "preact/hooks";
import type { Host } from "../hosts/host.ts";
import type { Answers, Catalog, Kind } from "./answers.ts";
import { useLab } from "./lab.ts";
import { fieldOf, type Scenario } from "./scenario.ts";

export interface Answered<T> {
  /** The latest good answer, and the scenario it answers. */
  value?: T;
  scenario?: Scenario;
  error?: string;
  waiting: boolean;
}

/** Equal for two scenarios if they have the same answer. */
export function questionOf(catalog: Catalog, kind: Kind, scenario: Scenario): string {
  return JSON.stringify(catalog.depends[kind].map((field) => fieldOf(scenario, field)));
}

/**
 * Keeps one kind of answer up to date with a scenario. One request is out at a time and the
 * newest scenario goes next, so answers cannot arrive out of order and a drag builds no queue.
 */
export function useAnswerFor<K extends Kind>(
  host: Host,
  catalog: Catalog,
  kind: K,
  scenario: Scenario,
): Answered<Answers[K]> {
  const key = questionOf(catalog, kind, scenario);
  const [state, setState] = useState<Partial<Answered<Answers[K]>> & { key?: string }>({});
  const wanted = useRef({ key, scenario });
  const busy = useRef(false);
  wanted.current = { key, scenario };

  async function catchUp() {
    busy.current = true;
    for (let asked; asked?.key !== wanted.current.key;) {
      const request = asked = wanted.current;
      try {
        setState({ ...request, value: await host.ask(kind, request.scenario) });
      } catch (error) {
        setState((last) => ({ ...last, key: request.key, error: (error as Error).message }));
      }
    }
    busy.current = false;
  }

  // Asked before the page is redrawn, not after, so that Python works meanwhile.
  useMemo(() => void (busy.current || catchUp()), [key]);

  const waiting = state.key !== key;
  return { ...state, waiting, error: waiting ? undefined : state.error };
}

export function useAnswer<K extends Kind>(kind: K): Answered<Answers[K]> {
  const { host, catalog, scenario } = useLab();
  return useAnswerFor(host, catalog, kind, scenario);
}
