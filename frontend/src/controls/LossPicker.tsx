import { useId, useRef } from "preact/hooks";
import type { Refusal } from "../hosts/host.ts";
import { useLab, useUntilMove } from "../model/lab.ts";
import {
  type DrawnScenario,
  isPython,
  keyOf,
  labelsOf,
  omit,
  pick,
  type Scenario,
} from "../model/scenario.ts";
import { NumberBox } from "./NumberBox.tsx";

const TYPING_PAUSE_MS = 200;
/** The menu's entry after the built-in losses. */
const NETWORK = "network";
/** What does not depend on the loss, and so stays when a built-in one brings its own preset. */
const ANY_LOSS = [
  "lesson",
  "methods",
  "rules",
  "noise",
  "seed",
  "parts",
  "torch",
  "surface",
] as const;

function resized(length: number, scenario: Scenario) {
  const { start, axes } = scenario as DrawnScenario;
  return {
    start: Array.from({ length }, (_, i) => start[i % start.length]),
    axes: axes.every((axis) => axis < length) ? axes : [0, 1],
  };
}

/** The choice of loss. A formula that cannot be read leaves the last good one on screen. */
export function LossPicker() {
  const { catalog, scenario, landscape, latest, moves, open, revise } = useLab();
  const [draft, setDraft] = useUntilMove<string>();
  const [choice, setChoice] = useUntilMove<string>();
  const [refusal, setRefusal] = useUntilMove<{ error: Refusal; text: string }>();
  const typed = useRef<{ text: string; move: number; timer?: ReturnType<typeof setTimeout> }>();
  const edit = useRef<{ before: Scenario; after?: Scenario }>();
  const id = useId();
  const objective = scenario.objective ?? "";
  const start = scenario.start ?? [];
  const builtIn = [...catalog.losses, NETWORK].includes(objective);
  const isTyped = "is_formula" in landscape && !!landscape.is_formula;

  /** Each version of the text edits the scenario as it was before the first, so that nothing is
   * lost on the way through a half-typed formula. */
  function submit() {
    const mine = typed.current;
    if (!mine?.timer || mine.move !== moves()) return;
    clearTimeout(mine.timer);
    mine.timer = undefined;
    const { text } = mine;
    revise(
      (now) => {
        if (typed.current !== mine) return;
        if (now !== edit.current?.after) edit.current = { before: now };
        return { objective: text, previous: edit.current.before };
      },
      (error) => typed.current === mine && setRefusal({ error, text }),
      (after) => {
        edit.current!.after = after;
        setRefusal();
      },
    );
  }

  function type(text: string) {
    setDraft(text);
    setChoice();
    clearTimeout(typed.current?.timer);
    typed.current = { text, move: moves(), timer: setTimeout(submit, TYPING_PAUSE_MS) };
  }

  const slide = (name: string) =>
    revise((now) => ({
      objective: now.objective,
      parameters: name in now.parameters
        ? omit(now.parameters, name)
        : { ...now.parameters, [name]: start[landscape.coordinates.indexOf(name)] ?? 1 },
      previous: now,
    }));
  const names = [...landscape.coordinates, ...Object.keys(scenario.parameters)].sort();

  return (
    <div class="picker">
      <select
        aria-label="Built-in loss"
        value={choice ?? (builtIn ? objective : "")}
        onChange={({ currentTarget: { value } }) => {
          const likeMuon = latest().rules.filter((text) => /\borthogonalise\(/.test(text));
          const unfit = value === NETWORK
            ? []
            : [...catalog.matrix_methods, ...likeMuon.map((text) => keyOf(text, catalog.methods))];
          const methods = latest().methods.filter((key) =>
            !unfit.includes(String(latest().own[key]?.method ?? key))
          );
          open({
            ...pick(latest(), ANY_LOSS),
            methods: methods.length ? methods : undefined,
            own: labelsOf(latest()),
            objective: value,
          });
          setChoice(value);
        }}
      >
        <option value="" disabled>{isPython(objective) ? "your loss" : "your formula"}</option>
        {catalog.losses.map((name) => <option key={name}>{name}</option>)}
        <option value={NETWORK}>a network</option>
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
        value={draft ?? (builtIn || isPython(objective) ? "" : objective)}
        onInput={({ currentTarget }) => type(currentTarget.value)}
        onBlur={submit}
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
              patch={resized}
            />
          </span>
        )}
        {!refusal && isTyped && names.length > 1 && names.length <= 8 && (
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
