import { useRef, useState } from "preact/hooks";
import { IconButton } from "../controls/IconButton.tsx";
import { number, plural, point, shorten } from "../draw/format.ts";
import { fragmentOf } from "../hosts/link.ts";
import { type Lab, useLab } from "../model/lab.ts";
import { useAnswer } from "../model/useAnswer.ts";
import { figureSvg, rasterised } from "./figure.ts";

function download(name: string, blob: Blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function captionOf({ landscape, scenario, runs, catalog }: Lab): string[] {
  const noise = scenario.noise ? [`noise ${number(scenario.noise)}, seed ${scenario.seed}`] : [];
  const start = scenario.table || scenario.start.length > 4 ? "" : ` from ${point(scenario.start)}`;
  return [
    [
      shorten(landscape.reading, 90),
      ...noise,
      `after ${plural(scenario.updates, "update")}${start}`,
    ].join(", "),
    ...landscape.slice ? [landscape.slice] : [],
    ...runs.map(({ method, lr, momentum }) => {
      const { label, uses_momentum } = catalog.methods[method];
      return `${label}: η = ${number(lr)}${uses_momentum ? `, μ = ${number(momentum)}` : ""}`;
    }),
  ];
}

export function TakeAway() {
  const dialog = useRef<HTMLDialogElement>(null);
  const [shown, show] = useState(false);
  const open = () => {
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
        {shown && <Exports picture={dialog.current!.closest(".lab")!.querySelector(".picture")!} />}
      </dialog>
    </>
  );
}

function Exports({ picture }: { picture: HTMLElement }) {
  const lab = useLab();
  const { host, scenario } = lab;
  const [status, setStatus] = useState("");

  const report = (done: string, work: () => Promise<unknown>) => async () => {
    try {
      await work();
      setStatus(done);
    } catch (error) {
      setStatus((error as Error).message);
    }
  };
  const copy = (text: string) => report("Copied.", () => navigator.clipboard.writeText(text));
  const save = (extension: string, make: () => Blob | Promise<Blob>) => {
    const name = `ravine-${scenario.lesson}.${extension}`;
    return report(`Saved ${name}.`, async () => download(name, await make()));
  };
  const svg = () => figureSvg(picture, captionOf(lab));
  const answer = (kind: "csv" | "replay") => async () => new Blob([await host.ask(kind, scenario)]);
  const link = new URL(fragmentOf(scenario), location.href).href;

  const choices = [
    ["Figure (PNG)", "for a slide", save("png", () => rasterised(svg())), true],
    ["Figure (SVG)", "for print, or to edit", save("svg", svg), true],
    ["Table (CSV)", "every update, every digit", save("csv", answer("csv")), true],
    ["Replay (HTML)", "one file, needs no Python", save("html", answer("replay")), host.live],
    ["Copy link", "the whole scenario", copy(link), host.live && host.ownsPage],
  ] as const;
  return (
    <>
      <div class="exports">
        {choices.filter((choice) => choice[3]).map(([title, hint, act]) => (
          <button key={title} type="button" onClick={act}>
            <b>{title}</b>
            <small>{hint}</small>
          </button>
        ))}
      </div>
      <Code copy={copy} />
      <p class="note" role="status">{status}</p>
    </>
  );
}

function Code({ copy }: { copy(text: string): () => void }) {
  const { scenario, catalog } = useLab();
  const { value, error } = useAnswer("code");
  const [method, setMethod] = useState(scenario.methods.at(-1)!);
  const [library, setLibrary] = useState("Ravine");
  if (!value) return <p class="placeholder">{error}</p>;
  const code = value[method][library];
  return (
    <>
      <div class="panel-head">
        <span class="chips">
          {Object.keys(value[method]).map((name) => (
            <button
              key={name}
              type="button"
              aria-pressed={name === library}
              onClick={() => setLibrary(name)}
            >
              {name}
            </button>
          ))}
        </span>
        <span class="switches">
          <select
            aria-label="Method"
            value={method}
            onChange={({ currentTarget }) => setMethod(currentTarget.value)}
          >
            {scenario.methods.map((name) => (
              <option key={name} value={name}>{catalog.methods[name].label}</option>
            ))}
          </select>
          <button type="button" class="primary" onClick={copy(code)}>Copy code</button>
        </span>
      </div>
      <pre tabIndex={0} role="group" aria-label="Code">{code}</pre>
    </>
  );
}
