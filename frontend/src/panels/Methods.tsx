import { ALLOWED } from "../controls/Controls.tsx";
import { NumberBox } from "../controls/NumberBox.tsx";
import { useLab, useSetting } from "../model/lab.ts";
import { omit, type Setting } from "../model/scenario.ts";
import { Panel } from "./Panel.tsx";

/** Which methods run, with what settings, for how long and under what noise. */
export function Methods() {
  const { host, scenario, catalog, theme, landscape, change } = useLab();
  const { methods, steps, start } = scenario;

  function toggle(name: string) {
    const all = Object.keys(catalog.methods);
    const next = { methods: all.filter((other) => methods.includes(other) !== (other === name)) };
    // On a table, Python tunes the newcomer. Elsewhere only an adaptive one needs its own setting.
    const lr = !scenario.table && catalog.methods[name].adaptive_lr;
    change(lr ? { ...next, own: { [name]: { lr, momentum: 0.9 }, ...scenario.own } } : next);
  }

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

  return (
    <Panel title="Methods">
      <div class="chips">
        {Object.entries(catalog.methods).map(([name, { label }]) => (
          <button
            key={name}
            type="button"
            aria-pressed={methods.includes(name)}
            disabled={!host.live || (methods.length === 1 && methods[0] === name)}
            style={{ "--method": theme.line(name) }}
            onClick={() => toggle(name)}
          >
            <span class="swatch" />
            {label}
          </button>
        ))}
      </div>
      <details>
        <summary>Own settings, start, steps and noise</summary>
        {methods.map((name) => <OwnSetting key={name} name={name} />)}
        <div class="fields">
          {!scenario.table && scenario.axes.map((axis) => (
            <span key={axis}>
              Start {landscape.coordinates[axis]}
              <NumberBox
                label={`Start ${landscape.coordinates[axis]}`}
                value={start[axis]}
                patch={(to, from) => ({ start: from.start.map((at, i) => i === axis ? to : at) })}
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
          {!scenario.table && field("Noise", "noise")}
          {field("Seed", "seed")}
        </div>
      </details>
    </Panel>
  );
}

function OwnSetting({ name }: { name: string }) {
  const { host, scenario, catalog, theme, change } = useLab();
  const { label, uses_momentum } = catalog.methods[name];
  const { setting, owning } = useSetting(name);
  const own = name in scenario.own;
  if (!setting) return null;
  const box = (symbol: string, title: string, key: keyof Setting) => (
    <span>
      <i>{symbol}</i>
      <NumberBox
        label={`${label}'s ${title}`}
        value={setting[key]}
        allowed={ALLOWED[key]}
        patch={(value, from) => owning({ [key]: value }, from)}
      />
    </span>
  );
  return (
    <div class="own">
      <label style={{ color: theme.text(name) }}>
        <input
          type="checkbox"
          aria-label={`${label} has its own setting`}
          checked={own}
          disabled={!host.live}
          onChange={() => change(own ? { own: omit(scenario.own, name) } : owning({}, scenario))}
        />
        {label}
      </label>
      {box("η", "step size", "lr")}
      {uses_momentum && box("μ", "momentum", "momentum")}
    </div>
  );
}
