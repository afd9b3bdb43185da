import { useEffect, useRef, useState } from "preact/hooks";
import type { Host, Refusal } from "../hosts/host.ts";
import type { Patch, Scenario } from "./scenario.ts";

/** The scenario on screen, kept in step with where the host stores it: the URL or Python. */
export function useScenario(host: Host) {
  const [scenario, setScenario] = useState<Scenario>();
  const [notice, setNotice] = useState("");
  const current = useRef<Scenario>();
  const tickets = useRef(0);

  function show(next: Scenario) {
    setNotice("");
    setScenario(current.current = next);
  }

  function change(patch: Patch) {
    show({ ...current.current!, ...patch });
    host.store(current.current!);
  }

  async function complete(partial: () => object, refused: (refusal: Refusal) => unknown) {
    const ticket = ++tickets.current;
    try {
      const completed = await host.ask("open", partial());
      if (ticket !== tickets.current) return;
      show(completed);
      return completed;
    } catch (error) {
      if (ticket === tickets.current) refused(error as Refusal);
    }
  }

  async function open(partial: object, refused = ({ message }: Refusal) => setNotice(message)) {
    const completed = await complete(() => partial, refused);
    if (completed) host.store(completed);
    return completed;
  }

  function restore() {
    complete(host.stored, async ({ message }) => {
      if (!current.current) await complete(() => ({}), () => {});
      setNotice(`This scenario could not be opened. ${message}`);
    });
  }

  useEffect(() => {
    restore();
    return host.onStored(restore);
  }, [host]);

  return { scenario, notice, change, open, current };
}
