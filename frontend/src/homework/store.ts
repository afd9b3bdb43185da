import type { Host } from "../hosts/host.ts";
import type { Answer, Catalog } from "../model/answers.ts";
import { withStorage } from "../model/storage.ts";
import { blankWork, givenAnswers, type Work } from "./work.ts";

const PREFIX = "ravine-work ";

export interface Stored {
  work: Work;
  /** Tries at a goal that must not replace its answer, by exercise. They are not handed in. */
  drafts: Record<string, Answer>;
}

function parsed(text?: string | null): Stored | undefined {
  try {
    const { work, drafts } = JSON.parse(text!);
    givenAnswers(work);
    const isWhole = work.version === 1 && work.predictions.length >= 0 && work.rules.length >= 0;
    return isWhole ? { work, drafts: { ...drafts } } : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps one course's work in the browser, in step with its other tabs and with today's course. */
export class Store {
  work: Work;
  drafts: Stored["drafts"] = {};
  /** Whether the browser took the latest change. */
  isKept = withStorage(() => true) ?? false;
  /** Whether Python has yet to say which questions the stored answers belong to. */
  isMatching = false;

  /** Sites on one origin share its storage, and two of them may well have one name. */
  private folder: string;
  private key: string;
  /** What the browser held when this tab last read or wrote it. */
  private seen?: string | null;

  constructor(private host: Host, private catalog: Catalog, private changed: () => void) {
    this.folder = host.published ? new URL(".", location.href).pathname : "";
    this.key = PREFIX + JSON.stringify([this.folder, catalog.course.name]);
    this.work = blankWork(catalog);
  }

  /** Takes in what an earlier visit or another tab has stored. */
  read = () => {
    const text = withStorage((storage) => storage.getItem(this.key));
    if (text === this.seen) return;
    this.seen = text;
    const stored = parsed(text);
    if (text && !stored) withStorage((storage) => storage.setItem(`unread ${this.key}`, text));
    this.work = stored?.work ?? blankWork(this.catalog);
    this.drafts = stored?.drafts ?? {};
    if (stored) this.match();
    this.changed();
  };

  edit(change: (now: Stored) => Partial<Stored>) {
    this.read();
    Object.assign(this, change(this));
    const text = JSON.stringify({ work: this.work, drafts: this.drafts });
    this.isKept = withStorage((storage) => (storage.setItem(this.key, text), true)) ?? false;
    if (this.isKept) this.seen = text;
    this.changed();
  }

  /** Python's reading of a work or of a file's text. It refuses what `ravine mark` would. */
  matched(work: Work | string): Promise<Work> {
    return this.host.ask("work", { text: typeof work === "string" ? work : JSON.stringify(work) });
  }

  /** Work that may be this course's, from before its site was renamed or moved. */
  elsewhere(): { key: string; work: Work; isMoved: boolean }[] {
    const entries = this.host.published && withStorage((storage) => Object.entries(storage));
    return (entries || []).flatMap(([key, text]) => {
      const work = key !== this.key && key.startsWith(PREFIX) && parsed(text)?.work;
      if (!work || !givenAnswers(work).length) return [];
      const isMoved = !key.startsWith(`${PREFIX}[${JSON.stringify(this.folder)},`);
      return !isMoved || work.course === this.work.course ? [{ key, work, isMoved }] : [];
    });
  }

  /** With what was stored at this address under the course's earlier names. */
  clear() {
    const renamed = this.elsewhere().filter(({ isMoved }) => !isMoved).map(({ key }) => key);
    for (const key of [this.key, `unread ${this.key}`, ...renamed]) {
      withStorage((storage) => storage.removeItem(key));
    }
    Object.assign(this, { work: blankWork(this.catalog), drafts: {}, seen: null });
    this.changed();
  }

  /** The result is stored only with the next edit. Otherwise two tabs with different exports of
   * the course would rewrite each other's for ever. */
  private async match() {
    if (this.isMatching) return;
    this.isMatching = true;
    let asked, matched;
    do {
      asked = this.work;
      matched = await this.matched(asked).catch(() => this.work);
    } while (this.work !== asked);
    // Python tidies the name, which may be half typed.
    this.work = { ...matched, student: asked.student };
    this.isMatching = false;
    this.changed();
  }
}
