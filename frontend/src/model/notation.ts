import { useLab } from "./lab.ts";
import type { Scenario } from "./scenario.ts";

/** Ravine writes v ← μv − ηg, x ← x + v. Many courses write v ← γv + ηg, w ← w − v. */
export interface Notation {
  mu: "μ" | "γ";
  /** Multiplies one of Python's velocities. */
  sign: 1 | -1;
  /** A text about the methods, with momentum's letter in this notation. */
  written(text: string): string;
}

export function notationOf({ notation, parameters }: Scenario): Notation {
  if (notation !== "gamma") return { mu: "μ", sign: 1, written: (text) => text };
  // In a formula with a μ of its own, the letter may stand for that.
  const written = (text: string) => "μ" in parameters ? text : text.replaceAll("μ", "γ");
  return { mu: "γ", sign: -1, written };
}

export const useNotation = () => notationOf(useLab().scenario);
