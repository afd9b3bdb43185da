import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Refusal } from "../hosts/host.ts";
import { useLab } from "../model/lab.ts";
import { omit } from "../model/scenario.ts";
import { NumberBox } from "./NumberBox.tsx";

const TYPING_PAUSE_MS = 200;

/** The choice of loss. A formula that cannot be read leaves the last good one on screen. */
export function LossPicker() {
  const { catalog, scenario, landscape, open, play } = useLab();
  const [draft, setDraft] = useState<string>();
  const [refusal, setRefusal] = useState<{ error: Refusal; text: string }>();
  const asked = useRef<string>();
  const timer = useRef<ReturnType<typeof setTimeout>>();
  const id = useId();
  const { lesson, objective, start, methods, noise, seed, parts, torch, surface } = scenario;
  const builtIn = catalog.losses.includes(objective);

  // Back, or Python, can change the loss under a draft.
  useLayoutEffect(() => {
    if (objective === asked.current?.trim()) return;
    setDraft(undefined);
    setRefusal(undefined);
  }, [objective]);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);

  async function choose(text: string, more = {}) {
    play(false);
    asked.current = text;
    const kept = { lesson, methods, noise, seed, parts, torch, surface };
    if (await open({ ...kept, objective: text, ...more }, (error) => setRefusal({ error, text }))) {
      setRefusal(undefined);
    }
  }

  function type(text: string) {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => choose(text, { previous: scenario }), TYPING_PAUSE_MS);
  }

  const slide = (name: string) =>
    choose(objective, {
      parameters: name in scenario.parameters
        ? omit(scenario.parameters, name)
        : { ...scenario.parameters, [name]: 1 },
    });
  const names = [...landscape.coordinates, ...Object.keys(scenario.parameters)].sort();

  return (
    <div class="picker">
      <select
        aria-label="Built-in loss"
        value={builtIn ? objective : ""}
        onChange={({ currentTarget }) => {
          clearTimeout(timer.current);
          setDraft(undefined);
          choose(currentTarget.value);
        }}
      >
        <option value="" disabled>your formula</option>
        {catalog.losses.map((name) => <option key={name}>{name}</option>)}
      </select>
      <input
        type="text"
        class="formula"
        aria-label="Formula"
        aria-invalid={!!refusal}
        aria-describedby={id}
        placeholder="or type a formula: x² + a·y² + sin 3x"
        autoComplete="off"
        autoCapitalize="off"
        spellcheck={false}
        value={draft ?? (builtIn ? "" : objective)}
        onInput={({ currentTarget }) => type(currentTarget.value)}
      />
      <div class="reading" id={id} aria-live="polite">
        {refusal && <Complaint {...refusal} />}
        {!refusal && catalog.resizable.includes(objective) && (
          <span class="switches">
            Dimensions
            <NumberBox
              label="Dimensions"
              value={start.length}
              allowed={{ min: 2, max: 100, whole: true }}
              onChange={(length) =>
                choose(objective, {
                  start: Array.from({ length }, (_, i) => start[i % start.length]),
                })}
            />
          </span>
        )}
        {!refusal && landscape.is_formula && names.length > 1 && names.length <= 8 && (
          <span class="chips">
            Slider for
            {names.map((name) => (
              <button
                key={name}
                type="button"
                aria-label={`Slider for ${name}`}
                aria-pressed={name in scenario.parameters}
                onClick={() => slide(name)}
              >
                {name}
              </button>
            ))}
          </span>
        )}
      </div>
    </div>
  );
}

function Complaint({ error: { message, span }, text }: { error: Refusal; text: string }) {
  // Python counts characters, not UTF-16 units.
  const part = (from: number, to?: number) =>
    [...text.trim()].slice(Math.max(0, from), to).join("");
  return (
    <span class="refusal">
      {span && (
        <code>
          {part(span[0] - 30, span[0])}
          <mark>{part(...span) || " "}</mark>
          {part(span[1], span[1] + 30)}
        </code>
      )}
      {message}
    </span>
  );
}
