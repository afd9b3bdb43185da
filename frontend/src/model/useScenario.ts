import { useEffect, useRef, useState } from "preact/hooks";
import type { Host } from "../hosts/host.ts";
import type { Patch, Scenario } from "./scenario.ts";

/** The scenario on screen, kept in step with where the host stores it: the URL or Python. */
export function useScenario(host: Host) {
  const [scenario, setScenario] = useState<Scenario>();
  const [notice, setNotice] = useState("");
  const current = useRef<Scenario>();
  const opened = useRef(0);

  function show(next: Scenario) {
    setScenario(current.current = next);
  }

  function change(patch: Patch) {
    show({ ...current.current!, ...patch });
    host.store(current.current!);
  }

  async function open(partial: object, store = true) {
    const ticket = ++opened.current;
    try {
      const complete = await host.ask("open", partial);
      if (ticket !== opened.current) return;
      setNotice("");
      show(complete);
      if (store) host.store(complete);
      return complete;
    } catch (error) {
      if (ticket === opened.current) throw error;
    }
  }

  async function restore() {
    try {
      await open(host.stored(), false);
    } catch (error) {
      if (!current.current) await open({}, false);
      setNotice(`This scenario could not be opened. ${(error as Error).message}`);
    }
  }

  useEffect(() => {
    restore();
    return host.onStored(restore);
  }, [host]);

  return { scenario, notice, change, open, current };
}
