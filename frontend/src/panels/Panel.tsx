import type { ComponentChildren } from "preact";

export function Panel(
  { title, tools, error, waiting, children }: {
    title: string;
    tools?: ComponentChildren;
    error?: string;
    waiting?: boolean;
    children: ComponentChildren;
  },
) {
  return (
    <section class="card panel" aria-busy={waiting}>
      <div class="panel-head">
        <h2>{title}</h2>
        {tools}
      </div>
      {error ? <p class="refusal">{error}</p> : children}
    </section>
  );
}
