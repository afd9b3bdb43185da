import { useEffect, useState } from "preact/hooks";
import type { TableFile } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).split(",").at(-1)!);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** The choice of file and target. A file may be dropped anywhere on the lesson. */
export function TablePicker() {
  const { host, catalog, scenario, open, play } = useLab();
  const [file, setFile] = useState<TableFile>();
  const [status, setStatus] = useState({ text: "", failed: false });
  const [zone, setZone] = useState<HTMLElement | null>(null);

  async function attempt(doing: string, work: () => Promise<unknown>) {
    setStatus({ text: doing, failed: false });
    try {
      await work();
      setStatus({ text: "", failed: false });
    } catch (error) {
      setStatus({ text: (error as Error).message, failed: true });
    }
  }

  const take = (dropped?: File) =>
    dropped && attempt("Reading the file…", async () => {
      if (dropped.size > catalog.max_file_bytes) {
        throw new Error(
          `The lab takes up to ${catalog.max_file_bytes / 1e6} MB. Use “ravine fit”.`,
        );
      }
      setFile(await host.ask("file", { name: dropped.name, base64: await base64Of(dropped) }));
    });

  useEffect(() => {
    attempt("", async () => setFile(await host.ask("columns", scenario)));
  }, [scenario.table!.file]);

  useEffect(() => {
    const lesson = zone?.closest<HTMLElement>(".lesson");
    if (!lesson) return;
    lesson.ondragover = (event) => event.preventDefault();
    lesson.ondrop = (event) => {
      event.preventDefault();
      take(event.dataTransfer?.files[0]);
    };
  }, [zone]);

  const shown = file?.file === scenario.table!.file;
  return (
    <div class="picker" ref={setZone}>
      <label class="drop">
        <input type="file" onChange={({ currentTarget }) => take(currentTarget.files?.[0])} />
        <b>Drop a file here, or choose one.</b> {file?.name}
      </label>
      <label>
        Target{" "}
        <select
          aria-label="Target"
          class={shown ? undefined : "wanted"}
          value={shown ? scenario.table!.target : ""}
          onChange={({ currentTarget: { value: target } }) => {
            play(false);
            attempt("Tuning each method…", () =>
              open({ table: { file: file!.file, target } }, (error) => {
                throw error;
              }));
          }}
        >
          <option value="" disabled>choose a column</option>
          {file?.columns.map((name) => <option key={name} value={name}>{name}</option>)}
        </select>
      </label>
      <p class={status.failed ? "reading refusal" : "reading"} role="status">
        {status.text || (file && !shown ? "Now choose the column to predict." : "")}
      </p>
    </div>
  );
}
