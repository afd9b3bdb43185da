import { useEffect, useRef, useState } from "preact/hooks";
import type { FileContents } from "../model/answers.ts";
import { useKept, useLab } from "../model/lab.ts";
import { labelsOf, pick, type Scenario, type TableChoice } from "../model/scenario.ts";

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).split(",").at(-1)!);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** The race goes on as it was set up. Step sizes and length belong to one problem. */
function withTable(now: Scenario, table: TableChoice): object {
  const same = now.table!.name === table.name && now.table!.target === table.target;
  const race = pick(now, ["lesson", "methods", "rules", "batch_size", "seed", "surface", "camera"]);
  return { ...race, own: labelsOf(now), ...same && pick(now, ["own", "steps", "updates"]), table };
}

/** The choice of a file, of how it is read, and of its target. */
export function TablePicker() {
  const { host, catalog, scenario, lost, latest, open, revise } = useLab();
  // Its picture may still be on its way.
  const accepted = (latest().lesson === scenario.lesson ? latest() : scenario).table!;
  // A choice that has no target yet, or that Python has not accepted.
  const [draft, setDraft] = useKept<TableChoice | null>("table", null);
  const choice = draft ?? accepted;
  const [contents, setContents] = useState<FileContents>();
  const [status, setStatus] = useState({ text: "", failed: false });
  const [zone, setZone] = useState<HTMLElement | null>(null);
  const turns = useRef(0);
  const looked = useRef<{ key: string; found: Promise<FileContents> }>();

  /** A large file is slow to read, so the last answer is used again. */
  function look({ file, name, sheet }: TableChoice): Promise<FileContents> {
    const key = JSON.stringify([file, name, sheet]);
    if (looked.current?.key !== key) {
      looked.current = { key, found: host.ask("columns", { file, name, sheet }) };
    }
    return looked.current.found;
  }

  /** `current` says whether the user has begun nothing else since. */
  async function attempt(doing: string, work: (current: () => boolean) => Promise<unknown>) {
    const turn = ++turns.current;
    const current = () => turn === turns.current;
    setStatus({ text: doing, failed: false });
    try {
      await work(current);
      if (current()) setStatus({ text: "", failed: false });
    } catch (error) {
      if (current()) setStatus({ text: (error as Error).message, failed: true });
    }
  }

  async function choose(table: TableChoice, current: () => boolean) {
    setDraft(table);
    const found = await look(table);
    if (!current()) return;
    setContents(found);
    if (!found.columns.includes(table.target)) return;
    const fitted = await revise((now) => current() ? withTable(now, table) : undefined, (error) => {
      throw error;
    });
    if (fitted && current()) setDraft(null);
  }

  const edit = (change: Partial<TableChoice>) =>
    attempt("Reading the table…", (current) => choose({ ...choice, ...change }, current));

  const take = (dropped?: File) =>
    dropped && attempt("Reading the file…", async (current) => {
      const { name, size } = dropped;
      const most = catalog.max_file_bytes;
      if (size > most) throw new Error(`The lab takes up to ${most / 1e6} MB.`);
      const file = await host.ask("file", { name, base64: await base64Of(dropped) });
      if (!current()) return;
      looked.current = undefined;
      if (lost?.table?.file === file) {
        setDraft(null);
        return open({ ...lost, table: { ...lost.table, name } });
      }
      // A corrected or renamed file is read as it was before.
      const before = [choice, lost?.table].find((one) => one?.name === name || one?.file === file);
      setContents(undefined);
      const fresh = { target: "", sheet: null, decimal: null, missing: [] };
      const table = { ...fresh, ...before, file, name };
      const { sheets } = await look({ ...table, sheet: null }).catch(() => ({ sheets: [""] }));
      await choose({ ...table, sheet: sheets.find((one) => one === table.sheet) || null }, current);
    });

  useEffect(() => {
    let wanted = true;
    // Where this fails, so did choosing the file or drawing it, and that says why.
    look(choice).then((found) => wanted && setContents(found), () => {});
    return () => void (wanted = false);
  }, [choice.file, choice.name, choice.sheet]);

  const lab = zone?.closest<HTMLElement>(".lab");
  useEffect(() => {
    if (!lab) return;
    lab.ondragover = (event) => event.preventDefault();
    lab.ondrop = (event) => {
      event.preventDefault();
      take(event.dataTransfer?.files[0]);
    };
    return () => void (lab.ondragover = lab.ondrop = null);
  });

  const aimed = contents?.columns.includes(choice.target);
  const named = (names: string[] = []) => names.map((name): [string, string] => [name, name]);
  return (
    <div class="picker" ref={setZone}>
      <label class="drop">
        <input
          type="file"
          accept={host.published ? ".csv,.tsv,.txt" : undefined}
          onChange={({ currentTarget: input }) => {
            take(input.files?.[0]);
            input.value = ""; // Or choosing a file of this name again would be no change.
          }}
        />
        <b>
          Drop a {host.published ? "CSV or TSV" : "CSV, TSV, Parquet or xlsx"}{" "}
          file here, or choose one.
        </b>{" "}
        {choice.name || contents?.name}
      </label>
      <Select
        label="Target"
        value={aimed ? choice.target : ""}
        options={[...aimed ? [] : [["", "choose a column"] as const], ...named(contents?.columns)]}
        wanted={contents && !aimed}
        onChange={(target) => edit({ target })}
      />
      {choice.file !== "houses" && (
        <div class="fields">
          {contents && contents.sheets.length > 1 && (
            <Select
              label="Sheet"
              value={choice.sheet ?? ""}
              options={[["", "automatic"], ...named(contents.sheets)]}
              onChange={(sheet) => edit({ sheet: sheet || null })}
            />
          )}
          <Select
            label="Decimal mark"
            value={choice.decimal ?? ""}
            options={[["", "automatic"], [".", "point: 1.5"], [",", "comma: 1,5"]]}
            onChange={(decimal) => edit({ decimal: decimal as TableChoice["decimal"] || null })}
          />
          <MissingValues values={choice.missing} onChange={(missing) => edit({ missing })} />
        </div>
      )}
      <p class={status.failed ? "reading refusal" : "reading"} role="status">
        {status.text || (contents && !aimed
          ? "Now choose the column to predict."
          : draft && "The picture is still of the table as it was before.")}
      </p>
    </div>
  );
}

function Select(
  { label, value, options, wanted, onChange }: {
    label: string;
    value: string;
    options: (readonly [value: string, text: string])[];
    wanted?: boolean;
    onChange(value: string): void;
  },
) {
  return (
    <label>
      {label}{" "}
      <select
        aria-label={label}
        class={wanted ? "wanted" : undefined}
        value={value}
        onChange={({ currentTarget }) => onChange(currentTarget.value)}
      >
        {options.map(([one, text]) => <option key={one} value={one}>{text}</option>)}
      </select>
    </label>
  );
}

/** It takes effect on Enter or on leaving the box: the −2 of −200 would drop other rows. */
function MissingValues(
  { values, onChange }: { values: string[]; onChange(values: string[]): void },
) {
  const [typed, setTyped] = useState<string>();
  return (
    <label>
      Missing values{" "}
      <input
        type="text"
        placeholder="-200; age=99,999"
        value={typed ?? values.join("; ")}
        onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        onChange={({ currentTarget }) =>
          onChange(currentTarget.value.split(";").map((one) => one.trim()).filter(Boolean))}
        onBlur={() => setTyped(undefined)}
      />
    </label>
  );
}
