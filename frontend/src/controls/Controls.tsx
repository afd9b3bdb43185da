import { useMemo } from "preact/hooks";
import { sizeOf } from "../draw/format.ts";
import { ClosedRulesSliders } from "../editor/RuleSliders.tsx";
import type { Run, SliderSpec } from "../model/answers.ts";
import { partsOf } from "../kinds.tsx";
import { type Lab, useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import {
  disowning,
  identity,
  ownSettings,
  type Range,
  type Scenario,
  type Setting,
  settingOf,
  valueAt,
  withValue,
} from "../model/scenario.ts";
import { BestButton } from "./BestButton.tsx";
import type { Allowed } from "./NumberBox.tsx";
import { Slider } from "./Slider.tsx";

export const ALLOWED: Record<string, Allowed> = {
  lr: { min: 0, scheduled: true },
  momentum: { min: 0, max: 1, scheduled: true },
  beta2: { min: 0, max: 1 },
  eps: { min: 0 },
  weight_decay: { min: 0 },
  noise: { min: 0 },
  label_noise: { min: 0, max: 0.5 },
  seed: { min: 0, max: 2 ** 32 - 1, whole: true },
  batch_size: { min: 1, whole: true },
};

function around(lr: Setting | null): Range {
  const size = sizeOf(lr ?? 1) || 1;
  return [size / 100, size * 30];
}

/** Without a lesson to choose them, sliders span the scale of the values they open with. */
function freeSliders(lab: Lab): SliderSpec[] {
  const { parameters, lr } = lab.scenario;
  const { abilities } = lab.landscape;
  if (abilities.tunes_each_method) return [BATCH_SIZE];
  const ofParameter = ([name, value]: [string, number]): SliderSpec => {
    const reach = 10 ** Math.ceil(Math.log10(2 * Math.abs(value) || 1));
    const range: Range = [value > 0 ? 0 : -reach, reach];
    return { label: name, setting: ["parameters", name], range, step: reach / 200 };
  };
  const sliders = Object.entries(parameters).map(ofParameter);
  if (abilities.shows_coordinates) {
    sliders.push({ label: "Step size", setting: ["lr"], range: around(lr) });
  }
  sliders.push(MOMENTUM, ...partsOf(lab).sliders ?? []);
  if (abilities.example_count) sliders.push({ ...BATCH_SIZE, range: [1, abilities.example_count] });
  if (abilities.draws_start) sliders.push(SEED);
  return sliders;
}

const MOMENTUM: SliderSpec = {
  label: "Momentum",
  setting: ["momentum"],
  range: [0, 1],
  step: 0.005,
};
const SEED: SliderSpec = { label: "Seed", setting: ["seed"], range: [0, 19], step: 1 };
const SHARED = ["lr", "momentum"];
const BATCH_SIZE: SliderSpec = { label: "Batch size", setting: ["batch_size"], range: [1, 4096] };

/** One method's own step size. In a fit it follows the tuning until it is moved. */
function StepSlider({ run: { method, label, settings } }: { run: Run }) {
  const { scenario, memory } = useLab();
  const range = useMemo(() => around(settings.lr), [identity(scenario), memory]);
  return <SettingSlider label={`${label}'s step`} setting={["own", method, "lr"]} range={range} />;
}

export function Controls() {
  const lab = useLab();
  const { lesson, scenario, runs, memory } = lab;
  const { tunes_each_method: isFitted, shows_coordinates: isDrawn } = lab.landscape.abilities;
  const sliders = useMemo(
    () => lesson.sliders.length ? lesson.sliders : freeSliders(lab),
    [identity(scenario), memory],
  );
  // A lesson that lists no sliders gets none for a setting that none of its methods has.
  const isIdle = ({ setting: [name] }: SliderSpec) =>
    SHARED.includes(name) && !lesson.free && !lesson.sliders.length &&
    !runs.some((run) => name in run.settings);
  return (
    <div class="controls">
      {(isFitted || (!isDrawn && !lesson.sliders.length)) &&
        runs.map((run) => <StepSlider key={run.method} run={run} />)}
      {sliders.filter((spec) => !isIdle(spec)).map((spec) => (
        <SettingSlider key={spec.setting.join()} {...spec} />
      ))}
      <ClosedRulesSliders />
    </div>
  );
}

/** Says which settings the sliders or the tuning leave alone, and offers to change that. */
export function OwnSettings() {
  const { host, lesson, scenario, landscape, label, change } = useLab();
  const { mu } = useNotation();
  const { tuned, methods } = scenario;
  const { tunes_each_method: isFitted, shows_coordinates: isDrawn } = landscape.abilities;
  const hasSlider = (method: string, name: string) =>
    lesson.sliders.some(({ setting }) => setting.join() === `own,${method},${name}`);
  const own = methods.filter((method) =>
    SHARED.some((name) => name in ownSettings(scenario, method))
  );
  const leftAlone = methods.filter((method) =>
    SHARED.some((name) => name in ownSettings(scenario, method) && !hasSlider(method, name))
  );
  const hasGoal = lesson.exercises.some(({ goal }) => goal); // Tuning would meet it for the student.
  const share = () =>
    change(disowning(scenario, Object.keys(scenario.own), isFitted ? ["lr"] : SHARED));
  const [only] = leftAlone.length === 1 ? leftAlone : [];
  const who = only
    ? label(only)
    : leftAlone.length < methods.length
    ? "A method whose setting is shown"
    : "Each method";
  return (
    <>
      {host.live && !isDrawn && !lesson.sliders.length && !hasGoal && (
        <div class="note">
          <BestButton>Tune each step size for this network</BestButton>
        </div>
      )}
      {host.live && !isFitted && isDrawn && !tuned && leftAlone.length > 0 && (
        <p class="note">
          {who} has its own η or {mu}, which these sliders leave alone.{" "}
          <button type="button" class="link" onClick={share}>
            Share one setting
          </button>
        </p>
      )}
      {host.live && own.some((method) => isFitted ? "lr" in scenario.own[method] : tuned) && (
        <p class="note">
          A {isFitted ? "step size" : "setting"} that you have set is not tuned again.{" "}
          <button type="button" class="link" onClick={share}>
            Tune them all
          </button>
        </p>
      )}
      {!host.live && <p class="note">A saved replay: play it, or drag Updates.</p>}
    </>
  );
}

/** What the slider of this setting shows. */
export function shownSetting(scenario: Scenario, runs: Run[], setting: string[]) {
  const [field, method, own] = setting;
  return field === "own"
    ? settingOf(scenario, method, own) ?? runs.find((run) => run.method === method)?.settings[own]
    : valueAt(scenario, setting);
}

export function SettingSlider({ setting, ...spec }: SliderSpec) {
  const { catalog, scenario, runs } = useLab();
  const value = shownSetting(scenario, runs, setting);
  const isParameter = setting[0] === "parameters";
  const name = setting.at(-1)!;
  const allowed = isParameter ? undefined : ALLOWED[name];
  if (value === undefined) return null;
  return (
    <Slider
      {...spec}
      symbol={isParameter ? name : catalog.symbols[name]}
      value={value}
      allowed={allowed}
      patch={(to, from) => withValue(from, setting, to)}
    />
  );
}
