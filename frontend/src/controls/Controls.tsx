import { useMemo } from "preact/hooks";
import { sizeOf } from "../draw/format.ts";
import type { Run, SliderSpec } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";
import {
  disowning,
  identity,
  type NetworkChoice,
  ownSettings,
  type Range,
  type Scenario,
  type Setting,
  settingOf,
  valueAt,
  withValue,
} from "../model/scenario.ts";
import { BestButton } from "./BestButton.tsx";
import { IconButton } from "./IconButton.tsx";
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

function around(lr: Setting): Range {
  const size = sizeOf(lr) || 1;
  return [size / 100, size * 30];
}

/** Without a lesson to choose them, sliders span the scale of the values they open with. */
function freeSliders({ parameters, lr }: Scenario): SliderSpec[] {
  const ofParameter = ([name, value]: [string, number]): SliderSpec => {
    const reach = 10 ** Math.ceil(Math.log10(2 * Math.abs(value) || 1));
    const range: Range = [value > 0 ? 0 : -reach, reach];
    return { label: name, setting: ["parameters", name], range, step: reach / 200 };
  };
  return [
    ...Object.entries(parameters).map(ofParameter),
    { label: "Step size", setting: ["lr"], range: around(lr) },
    MOMENTUM,
  ];
}

const networkSliders = ({ points }: NetworkChoice): SliderSpec[] => [
  MOMENTUM,
  { label: "Label noise", setting: ["network", "label_noise"], range: [0, 0.5], step: 0.01 },
  { ...BATCH_SIZE, range: [1, points] },
  { label: "Seed", setting: ["seed"], range: [0, 19], step: 1 },
];

const MOMENTUM: SliderSpec = {
  label: "Momentum",
  setting: ["momentum"],
  range: [0, 1],
  step: 0.005,
};
const SHARED = ["lr", "momentum"];
const BATCH_SIZE: SliderSpec = { label: "Batch size", setting: ["batch_size"], range: [1, 4096] };

/** On a table or a network each method has its own step size. On a table it follows the tuning
 * until it is moved. */
function StepSlider({ run: { method, label, settings } }: { run: Run }) {
  const { scenario, memory } = useLab();
  const range = useMemo(() => around(settings.lr), [identity(scenario), memory]);
  return <SettingSlider label={`${label}'s step`} setting={["own", method, "lr"]} range={range} />;
}

export function Controls() {
  const { host, lesson, scenario, runs, memory, label, change } = useLab();
  const { mu } = useNotation();
  const { table, network, tuned, methods } = scenario;
  const sliders = useMemo(() => {
    if (lesson.sliders.length) return lesson.sliders;
    if (network) return networkSliders(network);
    return table ? [BATCH_SIZE] : freeSliders(scenario);
  }, [identity(scenario), memory]);
  const own = methods.filter((method) =>
    SHARED.some((name) => name in ownSettings(scenario, method))
  );
  const share = () =>
    change(disowning(scenario, Object.keys(scenario.own), table ? ["lr"] : SHARED));
  const [only] = own.length === 1 ? own : [];
  const who = only
    ? label(only)
    : own.length < methods.length
    ? "A method whose setting is shown"
    : "Each method";
  return (
    <div class="controls">
      {(table || (network && !lesson.sliders.length)) &&
        runs.map((run) => <StepSlider key={run.method} run={run} />)}
      {sliders.map((spec) => <SettingSlider key={spec.setting.join()} {...spec} />)}
      <Updates />
      {host.live && network && (
        <div class="note">
          <BestButton>Tune each step size for this network</BestButton>
        </div>
      )}
      {host.live && !table && !network && !tuned && own.length > 0 && (
        <p class="note">
          {who} has its own η or {mu}, which these sliders leave alone.{" "}
          <button type="button" class="link" onClick={share}>
            Share one setting
          </button>
        </p>
      )}
      {host.live && own.some((method) => table ? "lr" in scenario.own[method] : tuned) && (
        <p class="note">
          A {table ? "step size" : "setting"} that you have set is not tuned again.{" "}
          <button type="button" class="link" onClick={share}>
            Tune them all
          </button>
        </p>
      )}
      {!host.live && <p class="note">A saved replay: play it, or drag Updates.</p>}
    </div>
  );
}

function SettingSlider({ setting, ...spec }: SliderSpec) {
  const { catalog, scenario, runs } = useLab();
  const [field, method, own] = setting;
  const value = field === "own"
    ? settingOf(scenario, method, own) ?? runs.find((run) => run.method === method)?.settings[own]
    : valueAt(scenario, setting);
  const isParameter = field === "parameters";
  const name = setting.at(-1)!;
  const allowed = isParameter ? undefined : ALLOWED[name];
  if (value === undefined) return null;
  return (
    <Slider
      {...spec}
      symbol={!isParameter ? catalog.symbols[name] : name === spec.label ? undefined : name}
      value={value}
      allowed={allowed}
      patch={(to, from) => withValue(from, setting, to)}
    />
  );
}

function Updates() {
  const { host, catalog, scenario, change, playing, play } = useLab();
  const { updates, steps } = scenario;
  const most = host.live ? catalog.max_steps : steps;
  const patch = (to: number, from: Scenario) => ({ updates: to, steps: Math.max(from.steps, to) });
  const go = (to: number) => change(patch(to, scenario));
  return (
    <Slider
      label="Updates"
      range={[0, steps]}
      step={1}
      value={updates}
      allowed={{ min: 0, max: most, whole: true }}
      disabled={false}
      patch={patch}
    >
      <span class="player">
        <IconButton icon="back" label="Step back" onClick={() => go(Math.max(0, updates - 1))} />
        <IconButton
          icon={playing ? "pause" : "play"}
          label={playing ? "Pause" : "Play"}
          onClick={() => play(!playing)}
        />
        <IconButton
          icon="forward"
          label="Step forward"
          onClick={() => go(Math.min(updates + 1, most))}
        />
      </span>
    </Slider>
  );
}
