import { useState } from "preact/hooks";
import type { Experiment } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";

/** The lesson's claim, and questions to predict, run and then have explained. */
export function Experiments() {
  const { host, catalog, lesson, open, play } = useLab();
  const next = catalog.lessons[catalog.lessons.indexOf(lesson) + 1];

  function go(name: string, event: Event) {
    play(false);
    (event.currentTarget as Element).closest(".lab")!.scrollIntoView();
    open({ lesson: name });
  }

  return (
    <div class="experiments">
      <section class="claim">
        <h2>With the lesson's own settings</h2>
        <p>{lesson.claim}</p>
        {host.live && (
          <div class="switches">
            <button type="button" onClick={(event) => go(lesson.name, event)}>Reset</button>
            <button type="button" onClick={(event) => go(next.name, event)}>
              Next: {next.tab} →
            </button>
          </div>
        )}
      </section>
      {host.live && lesson.experiments.map((one) => <Question key={one.ask} {...one} />)}
    </div>
  );
}

function Question({ ask, change, answer }: Experiment) {
  const lab = useLab();
  const { lesson, open, play } = lab;
  const [revealed, reveal] = useState(false);

  async function run({ currentTarget }: Event) {
    const stage = (currentTarget as Element).closest(".lesson")!.querySelector(".stage")!;
    play(false);
    const opened = await open({ lesson: lesson.name, ...change });
    if (!opened) return;
    stage.scrollIntoView({ block: "nearest", behavior: "smooth" });
    reveal(true);
    // An experiment that names an update is about that one moment.
    if (change.updates !== undefined) return;
    const still = matchMedia("(prefers-reduced-motion)").matches;
    lab.change({ updates: still ? opened.steps : 0 });
    play(!still);
  }

  return (
    <section>
      <h2>Predict, then try</h2>
      <p>{ask}</p>
      <p class="answer" aria-live="polite">{revealed && answer}</p>
      <button type="button" class="primary" onClick={run}>
        {revealed ? "Run it again" : "Run it"}
      </button>
    </section>
  );
}
