import { useRef, useState } from "preact/hooks";
import { IconButton } from "../controls/IconButton.tsx";
import { number, plural, point, setting, shorten } from "../draw/format.ts";
import { withoutAnswer } from "../homework/picture.ts";
import { fragmentOf } from "../hosts/link.ts";
import { partsOf } from "../kinds.tsx";
import { type Lab, useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { copyText } from "./clipboard.ts";
import { type Caption, figurePng, figureSvg } from "./figure.ts";

/** A formula that a person typed fits. A built-in one in hundreds of dimensions does not. */
const LONGEST_READING = 2000;

export function download(name: string, blob: Blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function captionOf(lab: Lab): Caption {
  const { landscape, scenario, runs, catalog, theme } = lab;
  const { batch_size, noise, seed, updates, start } = scenario;
  const { example_count, tunes_each_method } = landscape.abilities;
  const noisy = noise ? `noise ${number(noise)}` : "";
  const chance = example_count ? `batches of ${batch_size}` : noisy;
  const from = start && start.length <= 4 && !tunes_each_method ? ` from ${point(start)}` : "";
  const sentences = [
    [
      shorten(landscape.reading, LONGEST_READING),
      ...partsOf(lab).remarks ?? [],
      ...chance ? [chance, `seed ${seed}`] : [],
      `after ${plural(updates, "update")}${from}`,
    ].join(", "),
    ...landscape.slice ? [landscape.slice] : [],
  ];
  return [
    ...sentences.map((text) => ({ text })),
    ...runs.map(({ method, label, settings }) => {
      const texts = Object.entries(settings).map(([name, value]) =>
        `${catalog.symbols[name] ?? name} = ${setting(value)}`
      );
      return { text: `${label}: ${texts.join(", ")}`, colour: theme.line(method) };
    }),
  ];
}

const fragmentFor = ({ catalog, scenario, preset }: Lab) =>
  fragmentOf(withoutAnswer(catalog, scenario, preset), preset);

/** This scenario with no navigation. An encoded address holds no quotation mark. */
function frameOf(lab: Lab): string {
  const address = new URL(`?embed${fragmentFor(lab)}`, location.href).href;
  const size = 'style="width: 100%; height: 900px; border: 0"';
  const source = address.replaceAll("&", "&amp;");
  return `<iframe src="${source}" title="Ravine lab" allow="clipboard-write" ${size}></iframe>`;
}

export function TakeAway() {
  const dialog = useRef<HTMLDialogElement>(null);
  const [shown, show] = useState(false);
  const { error, play } = useLab();
  const open = () => {
    play(false);
    show(true);
    dialog.current!.showModal();
  };
  return (
    <>
      <button type="button" onClick={open}>Take away</button>
      <dialog ref={dialog} class="card" aria-label="Take away" onClose={() => show(false)}>
        <div class="panel-head">
          <h2>Take it away</h2>
          <IconButton icon="close" label="Close" onClick={() => dialog.current!.close()} />
        </div>
        {shown && (error
          ? <p class="refusal">There is nothing to take away from these settings. {error}</p>
          : <Exports dialog={dialog.current!} />)}
      </dialog>
    </>
  );
}

function Exports({ dialog }: { dialog: HTMLElement }) {
  const lab = useLab();
  const { host, scenario, waiting } = lab;
  const [status, setStatus] = useState("");

  const report = (done: string, work: () => Promise<unknown>) => async () => {
    try {
      setStatus("Working on it…");
      await work();
      setStatus(done);
    } catch (error) {
      setStatus((error as Error).message);
    }
  };
  const copy = (text: string) => report("Copied.", () => copyText(text, dialog));
  const save = (extension: string, make: () => Blob | Promise<Blob>) => {
    const name = `ravine-${scenario.lesson}.${extension}`;
    return report(`Saved ${name}.`, async () => download(name, await make()));
  };
  const figure = (draw: typeof figureSvg | typeof figurePng) => () =>
    draw(dialog.closest(".lab")!.querySelector(".picture")!, captionOf(lab));
  const answer = (kind: "csv" | "replay") => async () => new Blob([await host.ask(kind, scenario)]);
  const link = new URL(fragmentFor(lab), location.href).href;

  const choices = [
    ["Figure (PNG)", "for a slide", save("png", figure(figurePng)), true],
    ["Figure (SVG)", "for print, or to edit", save("svg", figure(figureSvg)), true],
    ["Table (CSV)", "every update, every digit", save("csv", answer("csv")), true],
    ["Replay (HTML)", "one file, needs no Python", save("html", answer("replay")), host.live],
    ["Copy link", "to these settings", copy(link), host.live && host.ownsPage],
    ["Copy frame", "HTML for a course's page", copy(frameOf(lab)), host.published],
  ] as const;
  return (
    <>
      <div class="exports">
        {choices.filter((choice) => choice[3]).map(([title, hint, act]) => (
          <button key={title} type="button" disabled={waiting} onClick={act}>
            <b>{title}</b>
            <small>{hint}</small>
          </button>
        ))}
      </div>
      {scenario.notation === "gamma" && (
        <p class="note">In the CSV and the code, the velocity is the move: this page's −v.</p>
      )}
      <Code copy={copy} />
      <p class="note" role="status">{status}</p>
    </>
  );
}

function Code({ copy }: { copy(text: string): () => void }) {
  const { scenario, label, lesson, catalog, preset } = useLab();
  const { value, error, waiting } = useAnswer("code");
  const [chosen, choose] = useState({ method: "", library: "" });
  if (!value || waiting || error) return <p class="placeholder">{error}</p>;
  // Where a student is to write a known rule, another method's code may be the answer.
  const isAsked = lesson.exercises.some(({ kind }) => kind === "rule");
  const withheld = isAsked ? withoutAnswer(catalog, scenario, preset).methods : [];
  const methods = scenario.methods.filter((name) => !withheld.includes(name));
  if (!methods.length) return <p class="note">Here only the rule that you write has code.</p>;
  const method = methods.includes(chosen.method) ? chosen.method : methods.at(-1)!;
  const libraries = Object.keys(value[method]);
  const library = libraries.includes(chosen.library) ? chosen.library : libraries[0];
  const code = value[method][library].join(String(scenario.updates));
  return (
    <>
      <div class="panel-head">
        <span class="chips">
          {libraries.map((name) => (
            <button
              key={name}
              type="button"
              aria-pressed={name === library}
              onClick={() => choose({ method, library: name })}
            >
              {name}
            </button>
          ))}
        </span>
        <span class="switches">
          <select
            aria-label="Method"
            value={method}
            onChange={({ currentTarget }) => choose({ method: currentTarget.value, library })}
          >
            {methods.map((name) => <option key={name} value={name}>{label(name)}</option>)}
          </select>
          <button type="button" class="primary" onClick={copy(code)}>Copy code</button>
        </span>
      </div>
      <pre tabIndex={0} role="group" aria-label="Code">{code}</pre>
    </>
  );
}
