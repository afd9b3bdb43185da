import type { Catalog, Kind } from "../../model/answers.ts";
import { omit, pick, type Scenario } from "../../model/scenario.ts";
import { addressOf, decode, type Host } from "../host.ts";
import { storedInLink } from "../link.ts";
import { type Saved, savedText, substance } from "../replay.ts";
import { download, keepForOffline } from "./files.ts";
import { Python, type Start } from "./python.ts";

/** What `ravine.lab.site.export` writes. Its `texts` are the names of files. */
interface Site extends Saved, Omit<Start, "root"> {
  /** The lesson that a bare address opens. */
  home: string;
  worker: string;
  editor: string;
  files: string[];
}

/** The fields that need no Python to change, each with the check that Python would make. */
const VIEWING: Record<string, (value: never, scenario: Scenario) => boolean> = {
  updates: (count, { steps }) => Number.isInteger(count) && count >= 0 && count <= steps,
  notation: (name) => name === "mu" || name === "gamma",
  camera: (angles: number[]) =>
    Array.isArray(angles) && angles.length === 2 && angles.every(Number.isFinite) &&
    angles[1] >= 5 && angles[1] <= 90,
  ...Object.fromEntries(
    ["parts", "surface", "torch", "log_log", "by_gradient_calls"].map((
      name,
    ) => [name, (on: unknown) => typeof on === "boolean"]),
  ),
};

/** A static site: saved answers where it has them, and for the rest Python in a worker. */
export function siteHost(siteAsText: string): Host {
  const site: Site = JSON.parse(siteAsText);
  const catalog = decode<Catalog>(site.catalog);
  const root = new URL(".", location.href).href;
  const python = new Python(site.worker, { root, python: site.python }, (loading) => {
    host.onLoading?.(loading);
    if (loading) return;
    // The editor may first be opened offline, so it is cached now, though not run. A visitor can
    // do nothing about a failure, so its cause is for the console.
    download(root, site.editor)
      .then(() => keepForOffline(root, site.files, siteAsText))
      .catch((error) => console.warn("The lab could not be kept for offline use.", error));
  });

  /** A lesson, one of its questions, or a link that was copied from either. */
  function savedOpening(partial: Scenario): Scenario | undefined {
    const request = Object.keys(partial).length ? partial : { lesson: site.home };
    const viewing = (Object.keys(VIEWING) as (keyof Scenario)[]).filter((name) => name in request);
    const without = (one: object) => substance(omit({ ...one }, ...viewing));
    const wanted = without(request);
    const { scenario } =
      site.scenes.find(({ asked, scenario }) =>
        [asked, scenario].some((one) => without(one) === wanted)
      ) ?? {};
    const valid = viewing.every((name) =>
      scenario && VIEWING[name](partial[name] as never, scenario)
    );
    return valid && scenario ? { ...scenario, ...pick(partial, viewing) } : undefined;
  }

  const textOf = (file: string) => download(root, file).then((blob) => blob.text(), () => "");

  /** What is saved of a lesson and its questions, so that Python need not work it out again. */
  const knownOf = (lesson: string) =>
    Promise.all(
      site.scenes.filter(({ scenario }) => scenario.lesson === lesson).map(async (scene) => {
        const replies: Record<string, string> = {};
        for (const kind in scene.replies) {
          replies[kind] = await textOf(site.texts[scene.replies[kind]]);
        }
        return { scenario: scene.scenario, replies };
      }),
    );

  async function replyTo(kind: Kind, request: Scenario, signal?: AbortSignal): Promise<string> {
    if (kind === "catalog") return site.catalog;
    const opened = kind === "open" && savedOpening(request);
    if (opened) return JSON.stringify({ answer: opened });
    const file = kind in catalog.depends && savedText(site, catalog, kind, request);
    const saved = file && await textOf(file);
    const known = kind === "replay" ? await knownOf(request.lesson) : undefined;
    // Not sooner, or on a slow line Python's megabytes would hold up the first picture.
    python.start();
    signal?.throwIfAborted();
    const slow = catalog.slow.includes(kind);
    return saved ||
      python.reply({ kind, body: JSON.stringify({ ...request, known }), slow }, signal);
  }

  const host: Host = {
    live: true,
    ownsPage: true,
    published: true,
    async ask(kind, request, signal) {
      if (kind !== "font") return decode(await replyTo(kind, request as Scenario, signal));
      const [file] = site.python.font;
      return new Int8Array(await (await download(root, file)).arrayBuffer()) as never;
    },
    editorAddress: () => download(root, site.editor).then(addressOf),
    ...storedInLink(),
  };
  return host;
}
