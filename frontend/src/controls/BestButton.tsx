import { useState } from "preact/hooks";
import { isPartial } from "../hosts/host.ts";
import { useLab } from "../model/lab.ts";
import { questionOf, streamed } from "../model/useAnswer.ts";

export function BestButton({ children }: { children: string }) {
  const { host, catalog, latest, change } = useLab();
  const [state, setState] = useState("");
  async function tune() {
    setState("Searching…");
    try {
      const scenario = latest();
      let best, stale;
      do {
        best = await host.ask("best", streamed(scenario));
        // Whatever was set during the search is newer than its result.
        stale = questionOf(catalog, "runs", scenario) !== questionOf(catalog, "runs", latest());
      } while (isPartial(best) && !stale);
      const own = Object.entries(best).map((
        [key, cell],
      ) => [key, { ...scenario.own[key], ...cell }]);
      if (!stale) change({ own: { ...scenario.own, ...Object.fromEntries(own) } }, scenario);
      setState(stale ? "The settings changed during the search. Press again." : "");
    } catch (error) {
      setState((error as Error).message);
    }
  }
  return (
    <span class="switches">
      <small role="status">{state}</small>
      <button type="button" class="primary" onClick={tune}>
        {children}
      </button>
    </span>
  );
}
