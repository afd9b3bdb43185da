import { plural } from "../draw/format.ts";
import type { Catalog } from "./answers.ts";
import { type Scenario, settingOf } from "./scenario.ts";

/** Why Python would refuse values that are each allowed alone, or "". The page says so at once,
 * and a link never holds them. */
export function objection(scenario: Scenario, catalog: Catalog): string {
  const { methods, steps, start } = scenario;
  for (const method of methods) {
    const { label, momentum_below_one } = catalog.methods[method];
    if (momentum_below_one && settingOf(scenario, method).momentum === 1) {
      return `Momentum must be below 1 for ${label}.`;
    }
  }
  const most = Math.floor(catalog.max_stored_values / start.length);
  return steps > most ? `${start.length} coordinates allow at most ${plural(most, "step")}.` : "";
}
