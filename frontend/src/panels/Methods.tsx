import { useState } from "preact/hooks";
import { ALLOWED } from "../controls/Controls.tsx";
import { NumberBox } from "../controls/NumberBox.tsx";
import { sizeOf } from "../draw/format.ts";
import type { Run } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useCoordinates } from "../model/notation.ts";
import {
  disowning,
  keyOf,
  labelsOf,
  omit,
  owning,
  ownSettings,
  settingOf,
} from "../model/scenario.ts";
import { Panel } from "./Panel.tsx";

/** Which methods run, with what settings, for how long and under what noise. */
export function Methods() {
  const { host, scenario, catalog, runs, theme, label, landscape, change, revise } = useLab();
  const { methods, own, steps, start, axes } = scenario;
  const { abilities } = landscape;
  const coordinates = useCoordinates();
  const [unfolded, unfold] = useState(false);

  function add(key: string) {
    if (methods.includes(key)) unfold(true);
    revise((now) => ({ ...now, add: key }));
  }

  /** A further run of a method goes for good. Any other keeps its settings for its return. */
  const remove = (key: string) =>
    change({
      methods: methods.filter((other) => other !== key),
      own: isRepeat(key) ? omit(own, key) : own,
    });

  const field = (label: string, name: "noise" | "seed") => (
    <span>
      {label}
      <NumberBox
        label={label}
        value={scenario[name]}
        allowed={ALLOWED[name]}
        patch={(value) => ({ [name]: value })}
      />
    </span>
  );

  const labels = Object.keys(labelsOf(scenario) ?? {}).filter((key) => !isRepeat(key));
  const written = scenario.rules.map((text) => keyOf(text, catalog.methods));
  const builtIn = Object.keys(
    omit(catalog.methods, ...abilities.has_matrices ? [] : catalog.matrix_methods),
  );
  return (
    <Panel title="Methods">
      <div class="chips methods">
        {methods.map((key) => (
          <button
            key={key}
            type="button"
            aria-label={`Remove ${label(key)}`}
            disabled={!host.live || methods.length === 1}
            style={{ "--method": theme.line(key) }}
            onClick={() => remove(key)}
          >
            <span class="swatch" />
            {label(key)}
          </button>
        ))}
        {host.live && (
          <select
            aria-label="Add a method"
            value=""
            onChange={({ currentTarget: select }) => {
              add(select.value);
              select.value = "";
            }}
          >
            <option value="" disabled>Add a method</option>
            {[...new Set([...written, ...labels, ...builtIn])].map((key) => (
              <option key={key} value={key}>
                {builtIn.includes(key) && !own[key]?.method ? catalog.methods[key].label : key}
                {methods.includes(key) && ", at another setting"}
              </option>
            ))}
          </select>
        )}
      </div>
      <details open={unfolded} onToggle={({ currentTarget }) => unfold(currentTarget.open)}>
        <summary>Own settings, start, steps and noise</summary>
        {runs.map((run) => methods.includes(run.method) && <Own key={run.method} run={run} />)}
        <div class="fields">
          {!abilities.tunes_each_method && start && axes?.map((axis) => (
            <span key={axis}>
              Start {coordinates[axis]}
              <NumberBox
                label={`Start ${coordinates[axis]}`}
                value={start[axis]}
                patch={(to, from) => ({ start: from.start!.with(axis, to) })}
              />
            </span>
          ))}
          <span>
            Steps
            <NumberBox
              label="Steps"
              value={steps}
              allowed={{ min: 1, max: catalog.max_steps, whole: true }}
              patch={(to, from) => ({
                steps: to,
                updates: from.updates < from.steps ? Math.min(from.updates, to) : to,
              })}
            />
          </span>
          {!abilities.tunes_each_method && field("Noise", "noise")}
          {!abilities.draws_start && field("Seed", "seed")}
        </div>
      </details>
    </Panel>
  );
}

/** Whether Python made up this key, for one more run of a method. */
const isRepeat = (key: string) => /, \d+$/.test(key);

const TITLES: Record<string, string> = { lr: "step size" };
/** The usual schedules, as Python reads them. # is the value that the setting had. */
const SCHEDULES: Record<string, Record<string, string>> = {
  lr: { "warm-up": "warmup(#)", step: "step(#)", cosine: "cosine(#)" },
  momentum: { "k/(k+3)": "k/(k+3)", "warm-up": "warmup(#)" },
};

function Own({ run }: { run: Run }) {
  const { host, scenario, catalog, landscape, theme, change, revise } = useLab();
  const { method, label } = run;
  const isOwn = Object.keys(ownSettings(scenario, method)).length > 0;
  const valueOf = (name: string) => settingOf(scenario, method, name) ?? run.settings[name];
  const shareable = Object.keys(run.settings).filter((name) => name in SCHEDULES);

  function schedule(choice: string) {
    const [name, form] = choice.split(" ");
    const size = sizeOf(valueOf(name)) ?? sizeOf(scenario[name as "lr"] ?? 0.1) ?? 0.1;
    const value = form === "#" ? size : form.replace("#", String(size));
    revise((now) => ({ ...now, ...owning(now, method, { [name]: value }) }));
  }

  return (
    <div class="own">
      <label style={{ color: theme.text(method) }}>
        <input
          type="checkbox"
          aria-label={`${label} has its own setting`}
          checked={isOwn}
          disabled={!host.live}
          onChange={() =>
            change(
              isOwn ? disowning(scenario, [method]) : owning(
                scenario,
                method,
                Object.fromEntries(shareable.map((n) => [n, valueOf(n)])),
              ),
            )}
        />
        {label}
      </label>
      {host.live && !landscape.abilities.tunes_each_method && (
        <select
          aria-label={`${label}'s schedule`}
          value=""
          onChange={({ currentTarget: select }) => {
            schedule(select.value);
            select.value = "";
          }}
        >
          <option value="" disabled>Schedule</option>
          {shareable.flatMap((name) =>
            Object.entries({ ...SCHEDULES[name], constant: "#" }).map(([title, form]) => (
              <option key={name + form} value={`${name} ${form}`}>
                {catalog.symbols[name]}: {title}
              </option>
            ))
          )}
        </select>
      )}
      <div class="settings">
        {Object.keys(run.settings).map((name) => (
          <span key={name}>
            <i>{catalog.symbols[name] ?? name}</i>
            <NumberBox
              label={`${label}'s ${TITLES[name] ?? name.replace("_", " ")}`}
              value={valueOf(name)}
              allowed={ALLOWED[name]}
              patch={(value, from) => owning(from, method, { [name]: value })}
            />
          </span>
        ))}
      </div>
    </div>
  );
}
