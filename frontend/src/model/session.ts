import type { Host, Mistake, Refusal } from "../hosts/host.ts";
import { LINK_OF_CHANGES } from "../hosts/link.ts";
import { difference, patched } from "./changes.ts";
import { playback } from "./playback.ts";
import { fileOf, identity, omit, type Patch, type Scenario, SHAPE } from "./scenario.ts";

type Refused = (refusal: Refusal) => unknown;

/** Edits closer together than this are one gesture, and one entry in the history. */
const GESTURE_MS = 700;
/** The pages on which the user chooses the loss, and so every setting. */
const FREE_PAGES = ["explore", "table"];

/**
 * All that the user has set: a scenario for each tab visited, and whether it plays. It is kept in
 * step with where the host stores it, the URL or Python. What the user does takes effect in the
 * order it was done, however late Python's answers are.
 */
export class Session {
  playing = false;
  notice = "";
  /** How many scenarios Python is completing. */
  pending = 0;

  /** A scenario whose file Python has forgotten. Your table opens it when the file is back. */
  lost?: Scenario;

  /** Set by the page: the part of a scenario that the host may store. */
  linkable = (scenario: Scenario, _preset?: Scenario) => scenario;

  /** Set by the page: hears of a rule that `setAside` has taken out of a tab's scenario. */
  onSetAside = (_lesson: string, _mistake: Mistake) => {};

  private lesson = "";
  private move = 0;
  private gesture = { editedAt: -Infinity, latest: 0, stored: 0 };
  private pages = new Map<string, { scenario: Scenario; move: number }>();
  private memories = new Map<string, Map<string, unknown>>();
  private presets = new Map<string, Scenario>();
  private sinceMove: Patch = {};
  private queue: Promise<unknown> = Promise.resolve();
  private stopPlayback = () => {};

  constructor(private host: Host, private redraw: () => void) {}

  /** The scenario of the tab that is open, or of another. Nothing until the first has opened. */
  scenarioOf(lesson = this.lesson): Scenario | undefined {
    return this.pages.get(lesson)?.scenario;
  }

  /** What the parts of a tab's page remember apart from its scenario. */
  memoryOf(lesson: string): Map<string, unknown> {
    if (!this.memories.has(lesson)) this.memories.set(lesson, new Map());
    return this.memories.get(lesson)!;
  }

  /** A lesson that has been visited, as it opens. */
  presetOf(lesson: string): Scenario | undefined {
    return this.presets.get(lesson);
  }

  latest = () => this.scenarioOf()!;

  /** How often the user has gone somewhere: to a tab, an experiment, Reset or Back. */
  moves = () => this.move;

  /** `seen` is what was on screen. A start or a view taken from an outdated picture is dropped. */
  change = (patch: Patch, seen = this.latest()) => {
    if ("updates" in patch) this.halt();
    const now = this.scenarioOf(seen.lesson)!;
    if (identity(seen) !== identity(now)) patch = omit(patch, ...SHAPE);
    if (seen.lesson === this.lesson) Object.assign(this.sinceMove, patch);
    this.edit({ ...now, ...patch }, this.touch());
  };

  /** Has Python complete an edit of this page, and asks again if the page has changed meanwhile.
   * `partial` may give nothing once its turn has come, if a later edit has made it needless.
   * `done` hears of the result before the next edit begins. */
  revise = (
    partial: (now: Scenario) => object | undefined,
    refused: Refused = this.tell,
    done?: (revised: Scenario) => void,
  ) => {
    const { lesson, move } = this;
    const gesture = this.touch();
    const wanted = () => this.pages.get(lesson)!.move <= move;
    const attempt = async (): Promise<Scenario | undefined> => {
      const now = this.scenarioOf(lesson)!;
      const request = wanted() && partial(now);
      if (!request) return;
      if (lesson === this.lesson) this.halt();
      const completed = this.inNotation(await this.host.ask("open", request));
      if (this.scenarioOf(lesson) !== now) return attempt();
      this.edit(completed, gesture);
      done?.(completed);
      return completed;
    };
    return this.track(this.queue.then(attempt), (refusal) => wanted() && refused(refusal));
  };

  /** Has Python complete a partial scenario, and goes there. Gives nothing if a later move
   * overtakes it, or if Python refuses, which a banner says unless `refused` is there to hear.
   * `completed` hears of the scenario without any edit that the user has made meanwhile. */
  open = async (
    partial: object,
    refused: Refused = this.tell,
    completed?: (scenario: Scenario) => void,
  ) => {
    const opened = await this.go(() => partial, refused, completed);
    if (opened) this.store(opened);
    return opened;
  };

  /** Goes to a tab, as the user left it. */
  visit = (lesson: string) => {
    this.play(false);
    const left = this.scenarioOf(lesson);
    if (!left) return void this.open({ lesson });
    const scenario = this.inNotation(left);
    this.move++;
    this.gesture.editedAt = -Infinity;
    this.store(scenario, lesson === this.lesson);
    this.lesson = lesson;
    this.put(scenario);
  };

  reset = async () => {
    const { lesson } = this;
    if (await this.open({ lesson })) this.memories.delete(lesson);
    this.redraw();
  };

  /** Goes to the scenario that the host has stored. */
  restore = async () => {
    const opened = await this.go(this.stored, async ({ message, file, mistake }) => {
      if (file) return this.lose(this.host.stored() as Scenario, message);
      if (mistake?.text && await this.setAside(await this.stored(), mistake)) return;
      // The link's lesson will do, if there is one, and else the course's first.
      const lesson = () => ({ lesson: (this.host.stored() as Patch).lesson });
      if (!this.scenarioOf()) await this.go(lesson, () => {});
      if (!this.scenarioOf()) await this.go(() => ({}), () => {});
      this.tell({ message: `This scenario could not be opened. ${message}` });
    });
    const named = opened && (this.host.stored() as Patch).lesson;
    if (named && named !== opened.lesson && !FREE_PAGES.includes(named)) {
      this.tell({
        message: `The lesson “${named}” has another loss than this link. Here is the link's.`,
      });
    }
  };

  /** Goes to a scenario without a rule that keeps it from opening, and leaves the link as it is. */
  setAside = async (partial: object, mistake: Mistake, without: string[] = []) => {
    without = [...without, mistake.text!];
    let opened: Scenario | undefined;
    const refused = async ({ message, mistake: next }: Refusal) => {
      if (!next?.text || without.includes(next.text)) return this.tell({ message });
      opened = await this.setAside(partial, next, without);
    };
    opened = await this.go(() => ({ ...partial, without }), refused) ?? opened;
    if (opened) this.onSetAside(opened.lesson, mistake);
    return opened;
  };

  /** Goes to where a file can be dropped, and leaves the link as it is. */
  lose = async (scenario: Scenario, message: string) => {
    this.lost = scenario;
    if (await this.go(() => ({ lesson: "table" }), this.tell)) this.tell({ message });
  };

  /** Playing is no step in the history: only the update where it stops is stored, in place. */
  play = (playing: boolean) => {
    if (playing === this.playing) return;
    if (playing) {
      this.playing = true;
      const show = (updates: number) => this.put({ ...this.latest(), updates });
      this.stopPlayback = playback(this.latest, show, () => this.play(false));
    } else {
      this.halt();
      this.store(this.latest(), true);
    }
    this.redraw();
  };

  tell = ({ message }: { message: string }) => {
    this.notice = message;
    this.redraw();
  };

  /** The notation goes along from page to page. Only the switch or a link changes it. */
  private inNotation(scenario: Scenario): Scenario {
    return { ...scenario, notation: (this.scenarioOf() ?? scenario).notation };
  }

  private store(scenario: Scenario, amend?: boolean) {
    this.host.store(this.linked(scenario), this.presetOf(scenario.lesson), amend);
  }

  private linked(scenario: Scenario): Scenario {
    return this.linkable(scenario, this.presetOf(scenario.lesson));
  }

  private async fetchPreset(lesson: string): Promise<Scenario> {
    const known = this.presetOf(lesson) ?? this.host.preset;
    const preset = known ?? await this.host.ask("open", { lesson });
    this.presets.set(lesson, preset);
    return preset;
  }

  /** What the host has stored, with a link's changes applied to its lesson as that now is. */
  private stored = async (): Promise<object> => {
    const { version, ...changes } = this.host.stored() as Patch;
    if (Number(version) !== LINK_OF_CHANGES || !changes.lesson) return this.host.stored();
    const scenario = patched(await this.fetchPreset(changes.lesson), changes) as Patch;
    // The lesson may have become shorter than the update that the link shows.
    if (scenario.updates! > scenario.steps!) scenario.updates = scenario.steps;
    return scenario;
  };

  private halt() {
    this.stopPlayback();
    this.playing = false;
  }

  private put(scenario: Scenario, move = this.pages.get(scenario.lesson)!.move) {
    this.pages.set(scenario.lesson, { scenario, move });
    this.tell({ message: "" });
  }

  /** The gesture that an edit made now is part of, however late Python completes it. */
  private touch(): number {
    if (performance.now() - this.gesture.editedAt > GESTURE_MS) this.gesture.latest++;
    this.gesture.editedAt = performance.now();
    return this.gesture.latest;
  }

  private edit(scenario: Scenario, gesture: number) {
    const [before, after] = [this.linked(this.scenarioOf(scenario.lesson)!), this.linked(scenario)];
    this.put(scenario);
    // An edit of only what links leave out is no step in the history.
    const isUnlinked = after !== scenario && !Object.keys(difference(before, after)).length;
    if (scenario.lesson !== this.lesson || isUnlinked) return;
    this.store(scenario, gesture <= this.gesture.stored);
    this.gesture.stored = Math.max(gesture, this.gesture.stored);
  }

  private go(
    partial: () => object | Promise<object>,
    refused: Refused,
    completed?: (scenario: Scenario) => void,
  ) {
    const move = ++this.move;
    this.halt();
    this.sinceMove = {};
    const arrive = async () => {
      const request = await partial();
      let scenario = await this.host.ask("open", request);
      if (!FREE_PAGES.includes(scenario.lesson)) {
        const isBare = Object.keys(request).every((field) => field === "lesson");
        if (isBare && this.host.live) this.presets.set(scenario.lesson, scenario);
        await this.fetchPreset(scenario.lesson);
      }
      if (move !== this.move) return;
      completed?.(scenario);
      if (partial !== this.stored) scenario = this.inNotation(scenario);
      const left = this.scenarioOf();
      if (left && identity(left) === identity(scenario)) {
        scenario = { ...scenario, ...this.sinceMove };
      }
      this.halt();
      if (fileOf(scenario) === fileOf(this.lost)) this.lost = undefined;
      this.gesture.editedAt = -Infinity;
      this.lesson = scenario.lesson;
      this.put(scenario, move);
      return scenario;
    };
    return this.track(arrive(), (refusal) => move === this.move && refused(refusal));
  }

  private track(work: Promise<Scenario | undefined>, refused: Refused) {
    this.pending++;
    this.redraw();
    this.queue = work.catch(() => {});
    return work.catch(async (refusal) => void await refused(refusal)).finally(() => {
      this.pending--;
      this.redraw();
    });
  }
}
