import type { ComponentChildren } from "preact";
import { Switch } from "../controls/Switch.tsx";
import { number, operand } from "../draw/format.ts";
import { type DetailedRun, isDetailed } from "../model/answers.ts";
import { updateOf, useLab } from "../model/lab.ts";
import type { Scenario } from "../model/scenario.ts";
import { Panel } from "./Panel.tsx";

interface Line {
  symbol: string;
  formula: ComponentChildren;
  /** The formula with the numbers filled in. */
  filled: ComponentChildren;
  result: number;
}

function line(
  symbol: string,
  formula: ComponentChildren,
  filled: ComponentChildren,
  result: number,
): Line {
  return { symbol, formula, filled, result };
}

/** Shown in place of the numbers, before the first update. */
const MEANINGS: Record<string, string> = {
  ahead: "where momentum alone leads",
  g: "measure the slope",
  v: "keep some velocity, add a push",
  x: "move",
  b: "keep some, add the slope",
  p: "move",
};

const momentum = (text: string) => <span class="momentum">{text}</span>;
const gradient = (text: string) => <span class="gradient">{text}</span>;

/** The numbers of one update, all as Python computed them. Update 0 has none, and shows none. */
function numbersOf(run: DetailedRun, update: number) {
  const pair = (columns: Float64Array[] | null) =>
    [update - 1, update].map((i) => columns?.[0][i] ?? NaN);
  return {
    x: pair(run.positions),
    v: pair(run.velocities),
    p: pair(run.lookaheads),
    b: pair(run.buffers),
    g: run.gradients[0][update - 1] ?? NaN,
    lr: operand(+run.settings.lr),
    mu: operand(+run.settings.momentum),
  };
}

function paperLines(run: DetailedRun, update: number): Line[] {
  const { x, v, p, g, lr, mu } = numbersOf(run, update);
  const carried = momentum(`${mu} × ${operand(v[0])}`);
  const pushed = gradient(`− ${lr} × ${operand(g)}`);
  const velocity = "momentum" in run.settings
    ? line("v", <>{momentum("μv")} {gradient("− ηg")}</>, <>{carried} {pushed}</>, v[1])
    : line("v", gradient("− ηg"), pushed, v[1]);
  const ahead = line("ahead", <>x + {momentum("μv")}</>, <>{number(x[0])} + {carried}</>, p[0]);
  return [
    ...run.looks_ahead ? [ahead] : [],
    line("g", run.looks_ahead ? "f′(ahead)" : "f′(x)", `f′(${number(p[0])})`, g),
    velocity,
    line("x", "x + v", `${number(x[0])} + ${operand(v[1])}`, x[1]),
  ];
}

function torchLines(run: DetailedRun, update: number): Line[] {
  const { p, b, g, lr, mu } = numbersOf(run, update);
  const [formula, step] = run.looks_ahead
    ? ["p − η(g + μb)", `(${number(g)} + ${mu} × ${operand(b[1])})`]
    : ["p − ηb", operand(b[1])];
  return [
    line("g", "f′(p)", `f′(${number(p[0])})`, g),
    line(
      "b",
      "μb + g",
      `${"momentum" in run.settings ? mu : 0} × ${operand(b[0])} + ${operand(g)}`,
      b[1],
    ),
    line("p", formula, `${number(p[0])} − ${lr} × ${step}`, p[1]),
  ];
}

/** What the lookahead did in this update, in words. */
function storyOf(nesterov: DetailedRun | undefined, { updates, torch }: Scenario): string {
  if (torch) {
    return "PyTorch keeps η outside its buffer, so b = −v/η. With Nesterov on, its parameter p is " +
      "the next lookahead, not the position.";
  }
  if (updates === 0) return "Move Updates to 1, then to 2, and the numbers fill in.";
  if (!nesterov || updates > nesterov.steps) return "";
  const carried = nesterov.momentum_parts[0][updates - 1];
  if (carried === 0) {
    return "There is no momentum to carry, so the lookahead is the position itself.";
  }
  const looked = `Nesterov looks ${number(Math.abs(carried), 4)} ahead.`;
  const slope = Math.sign(nesterov.gradients[0][updates - 1]) * Math.sign(carried);
  if (slope === 0) return `${looked} The ground there is level, so momentum alone moves it.`;
  if (slope < 0) {
    return `${looked} The ground there is still falling, so the gradient pushes it on.`;
  }
  if (!Number.isFinite(nesterov.losses[updates])) return "";
  const { velocities: [velocities], losses } = nesterov;
  const rising = `${looked} The ground there is already rising`;
  if (Math.sign(velocities[updates]) * carried >= 0) return `${rising}, so the gradient brakes it.`;
  return losses[updates] > losses[updates - 1]
    ? `${rising}, so steeply that the gradient throws it back, higher than it was.`
    : `${rising}, so the gradient turns it back.`;
}

export function Arithmetic() {
  const { runs, scenario } = useLab();
  const story = storyOf(
    runs.filter(isDetailed).find(({ method }) => method === "nesterov"),
    scenario,
  );
  return (
    <Panel
      title={scenario.updates ? `Update ${scenario.updates}` : "The rules"}
      tools={<Switch field="torch" label="What PyTorch stores" />}
    >
      {runs.filter(isDetailed).map((run) => <Working key={run.method} run={run} />)}
      {story && <p class="story">{story}</p>}
    </Panel>
  );
}

function Working({ run }: { run: DetailedRun }) {
  const { scenario, theme } = useLab();
  const update = updateOf(run, scenario);
  const linesOf = scenario.torch && run.buffers ? torchLines : paperLines;
  return (
    <div class="working" data-method={run.method} style={{ "--method": theme.line(run.method) }}>
      <h3 style={{ color: theme.text(run.method) }}>
        {run.label}
        {update < scenario.updates && <small>stopped at update {update}: {run.outcome}</small>}
      </h3>
      {!run.classical
        ? <p class="note">This method rescales its gradient. The table has its steps.</p>
        : linesOf(run, update).map(({ symbol, formula, filled, result }) => (
          <p key={symbol} class="equation">
            <span class="rule">{symbol} ← {formula}</span>
            {update > 0
              ? (
                <span>
                  = {filled} <b>= {number(result)}</b>
                </span>
              )
              : <span class="meaning">{MEANINGS[symbol]}</span>}
          </p>
        ))}
      {run.restarts.includes(update) && <p class="note">It moved uphill, so v restarts at 0.</p>}
    </div>
  );
}
