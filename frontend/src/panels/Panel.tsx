import type { ComponentChildren } from "preact";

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
      </div>
      {error ? <p class="refusal">{error}</p> : children}
    </section>
  );
}
