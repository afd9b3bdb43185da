import { Prose } from "../draw/Prose.tsx";
import { withoutAnswer } from "../homework/picture.ts";
import { difference } from "../model/changes.ts";
import { type Lab, useLab } from "../model/lab.ts";
import { LOOKS, pick, type Scenario } from "../model/scenario.ts";

/** Whether the page shows the same numbers as it does at these settings, at some update. */
export function isShowing({ catalog, lesson, scenario, preset }: Lab, settings: Scenario): boolean {
  // The CSV depends on all that decides the runs. A panel's own view may add the part in view.
  const views = ["csv", ...lesson.beside, ...lesson.below].filter((one) => typeof one === "string");
  const fields: string[] = views.flatMap((view) => catalog.depends[view] ?? []);
  const changes = difference(settings, withoutAnswer(catalog, scenario, preset));
  return !Object.keys(changes).some((field) => fields.includes(field));
}

/** The picture's caption. It says when the settings are no longer the ones that it speaks of. */
export function Claim() {
  const lab = useLab();
  const { host, lesson, preset, latest, open } = lab;
  if (!lesson.claim.length || !preset) return null;
  const holds = isShowing(lab, preset);
  const restore = () => open({ lesson: lesson.name, ...pick(latest(), LOOKS) });
  return (
    <section class={holds ? "claim" : "claim stale"}>
      <div class="switches">
        <h2>{holds ? "With these settings" : "Not at the settings on screen"}</h2>
        {!holds && host.live && (
          <button type="button" class="link" onClick={restore}>Restore</button>
        )}
      </div>
      <p>
        <Prose text={lesson.claim} />
      </p>
    </section>
  );
}
