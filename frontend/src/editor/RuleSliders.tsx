import { useRef } from "preact/hooks";
import { SettingSlider } from "../controls/Controls.tsx";
import type { Run, SliderSpec } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { keyOf, ownSettings, ruleNameOf } from "../model/scenario.ts";

const TITLES: Record<string, string> = { lr: "step size" };

/** Under the picture: those of the rules that are not in the editor. A lesson chooses its own. */
export function ClosedRulesSliders() {
  const { lesson, scenario, writing } = useLab();
  const closed = scenario.rules.filter((text) => text !== writing.ruleIn(scenario)?.taken);
  return lesson.free ? <RuleSliders texts={closed} /> : null;
}

/** A slider for each setting of these rules that no other slider moves. */
export function RuleSliders({ texts, isInEditor }: { texts: string[]; isInEditor?: boolean }) {
  const { catalog, lesson, scenario, runs, landscape } = useLab();
  const { tunes_each_method: isFitted, shows_coordinates: isDrawn } = landscape.abilities;
  const names = texts.map((text) => keyOf(text, catalog.methods));
  const hasStepSlider = isFitted || (!isDrawn && !lesson.sliders.length);

  function needsSlider({ method }: Run, name: string) {
    if (lesson.sliders.some(({ setting }) => setting.join() === `own,${method},${name}`)) {
      return false;
    }
    const isOwn = name in ownSettings(scenario, method);
    if (name === "lr") return isOwn && !hasStepSlider;
    return name !== "momentum" || isOwn || isFitted;
  }

  const written = runs.filter(({ method }) => names.includes(ruleNameOf(scenario, method)));
  const whose = ({ label }: Run) => isInEditor && written.length === 1 ? "Its" : `${label}'s`;
  return (
    <>
      {written.flatMap((run) =>
        Object.keys(run.settings).filter((name) => needsSlider(run, name)).map((name) => (
          <RuleSlider key={`${run.method} ${name}`} run={run} name={name} whose={whose(run)} />
        ))
      )}
    </>
  );
}

function RuleSlider({ run, name, whose }: { run: Run; name: string; whose: string }) {
  const { scenario } = useLab();
  // The range follows the default as that is typed, and keeps still once the slider has moved.
  const usual = useRef(run.settings[name]);
  if (!(name in ownSettings(scenario, run.method))) usual.current = run.settings[name];
  const countsRounds = scenario.rules.some((text) =>
    text.match(/\brange\(.*/g)?.some((call) => call.split(/\W/).includes(name))
  );
  return (
    <SettingSlider
      label={`${whose} ${TITLES[name] ?? name}`}
      setting={["own", run.method, name]}
      {...scaleOf(name, Number(usual.current) || 0, countsRounds)}
    />
  );
}

function scaleOf(
  name: string,
  usual: number,
  countsRounds: boolean,
): Pick<SliderSpec, "range" | "step"> {
  if (name === "momentum") return { range: [0, 1], step: 0.005 };
  if (name === "lr" && usual > 0) return { range: [usual / 100, usual * 30] };
  // A large whole number may be a period.
  if (Number.isInteger(usual) && (countsRounds || usual > 4)) {
    return { range: [0, 5 * Math.max(1, usual)], step: 1 };
  }
  if (usual > 0 && usual < 0.05) return { range: [usual / 1000, usual * 100] };
  const reach = Math.abs(usual) < 1 ? 1 : Math.ceil(2 * Math.abs(usual));
  return { range: [usual < 0 ? -reach : 0, reach], step: 0.001 };
}
