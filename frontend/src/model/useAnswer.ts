import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Host, isPartial, type Mistake, type Refusal } from "../hosts/host.ts";
import type { Answers, Catalog, Kind } from "./answers.ts";
import { useLab } from "./lab.ts";
import { fieldOf, identity, type Scenario } from "./scenario.ts";

export interface Answered<T> {
  /** The latest good answer about this loss, and the scenario it answers. */
  value?: T;
  scenario?: Scenario;
  error?: string;
  /** Whether that error is a dropped file that Python no longer has. */
  lostFile?: boolean;
  /** That error, if it is a rule's. */
  mistake?: Mistake;
  waiting: boolean;
}

/** Equal for two scenarios if they have the same answer. */
export function questionOf(catalog: Catalog, kind: Kind, scenario: Scenario): string {
  return JSON.stringify(catalog.depends[kind].map((field) => fieldOf(scenario, field)));
}

/** To a request like this, Python may give what there is of a long answer so far. */
export const streamed = (scenario: Scenario) => ({ ...scenario, stream: true });

/**
 * Keeps one kind of answer up to date with a scenario. One request is out at a time and the
 * newest scenario goes next, so answers cannot arrive out of order and a drag builds no queue.
 * A slow request is given up as soon as it is out of date, and any other if the loss changes.
 */
export function useAnswerFor<K extends Kind>(
  host: Host,
  catalog: Catalog,
  kind: K,
  scenario: Scenario,
  { paused = false, sketched = false } = {},
): Answered<Answers[K]> {
  const loss = identity(scenario);
  const key = loss + questionOf(catalog, kind, scenario);
  const [state, setState] = useState<Partial<Answered<Answers[K]>> & { key?: string }>({});
  const wanted = useRef<{ key: string; scenario: Scenario; paused: boolean; sketched: boolean }>();
  const out = useRef<AbortController>();
  wanted.current = { key, scenario, paused, sketched };

  async function ask() {
    const request = wanted.current!;
    const { signal } = out.current = new AbortController();
    let more = false;
    try {
      // With no key, a sketch is shown while the answer is still waited for.
      const sketch = catalog.sketches[kind] as K | undefined;
      if (sketch && request.sketched) {
        const value = await host.ask(sketch, request.scenario, signal);
        setState({ scenario: request.scenario, value });
      }
      const value = await host.ask(kind, streamed(request.scenario), signal);
      more = isPartial(value);
      setState({ ...request, value });
    } catch (error) {
      const { message, file, mistake } = error as Refusal;
      const failed = { key: request.key, error: message, lostFile: !!file, mistake };
      if (!signal.aborted) setState((last) => ({ ...last, ...failed }));
    }
    out.current = undefined;
    const next = wanted.current;
    if (next && !next.paused && (more || signal.aborted || next.key !== request.key)) ask();
  }

  useMemo(() => out.current?.abort(), [loss]);
  // Asked before the page is redrawn, not after, so that Python works meanwhile.
  useMemo(() => {
    if (catalog.slow.includes(kind)) out.current?.abort();
    if (!out.current && !paused) ask();
  }, [key, paused]);
  useEffect(() => () => {
    wanted.current = undefined;
    out.current?.abort();
  }, []);

  const waiting = state.key !== key || (!state.error && isPartial(state.value));
  const usable = state.scenario && identity(state.scenario) === loss;
  const { error, lostFile, mistake } = waiting ? {} : state;
  return { ...usable && state, waiting, error, lostFile, mistake };
}

export function useAnswer<K extends Kind>(
  kind: K,
  options = { paused: false },
): Answered<Answers[K]> {
  const { host, catalog, scenario, landscape, waiting, writing } = useLab();
  const isQuick = landscape.abilities.shows_coordinates;
  // A main picture that comes a piece at a time gets all of Python until it is whole.
  const paused = options.paused || (waiting && !isQuick);
  const answered = useAnswerFor(host, catalog, kind, scenario, { paused, sketched: isQuick });
  const { mistake } = answered;
  useEffect(() => mistake && writing.report(mistake, true), [mistake]);
  return answered;
}
