import type { ComponentChildren } from "preact";
import { SavePanel } from "../takeaway/SavePanel.tsx";

export function Panel(
  { title, tools, error, waiting, half, children }: {
    title: string;
    tools?: ComponentChildren;
    error?: string;
    waiting?: boolean;
    /** Whether it may share a row below the picture. */
    half?: boolean;
    children: ComponentChildren;
  },
) {
  return (
    <section class={half ? "card panel half" : "card panel"} aria-busy={waiting}>
      <div class="panel-head">
        <h2>{title}</h2>
        {tools}
        {!error && <SavePanel title={title} waiting={waiting} />}
      </div>
      {error ? <p class="refusal">{error}</p> : children}
    </section>
  );
}
