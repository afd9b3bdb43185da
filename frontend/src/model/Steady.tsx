import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { LabContext, useLab } from "./lab.ts";

/** A part of the page that is drawn again only when one of the things that it `reads` changes.
 * Until then it sees the lab as it was, and a slider does not wait for it. */
export function Steady({ reads, children }: { reads: unknown[]; children: ComponentChildren }) {
  const lab = useLab();
  return useMemo(() => <LabContext.Provider value={lab}>{children}</LabContext.Provider>, reads);
}
