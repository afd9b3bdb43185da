import type { Host, Mistake, Refusal } from "../hosts/host.ts";
import type { Scenario } from "../model/scenario.ts";
import type { Session } from "../model/session.ts";
import { withStorage } from "../model/storage.ts";

/** A half-typed line is no mistake, so one is shown only after a pause. */
const PAUSE_MS = 400;
const IN_A_PANEL = "(A panel found this, in a run at another setting or start.)";
const STORAGE_KEY = `ravine-writing ${location.pathname}`;

/** The rule that a tab's editor is open on. */
export interface OpenRule {
  /** Its text as Python last took it. The scenario may have lost that since, as by Reset. */
  taken: string;
  /** Where it was in the scenario's `rules`, or −1. */
  place: number;
  /** Why Python refused what is typed. */
  mistake?: Mistake;
  /** Whether it answers an exercise, and so runs at the sliders' settings whatever its defaults. */
  isAnswer?: boolean;
}

interface Stored {
  open: [string, OpenRule][];
  typed: [string, string][];
}

const inTab = () => sessionStorage;
const stored: Stored | undefined = withStorage(
  (storage) => JSON.parse(storage.getItem(STORAGE_KEY)!),
  inTab,
);
/** What is typed but not in a scenario, by the text that it is to replace. A link holds only texts
 * that ran, so this is what keeps a broken one through a reload. */
const typed = new Map(stored?.typed);

/** Keeps what is typed, and has Python put it into the scenario whenever it can run. */
export class Writing {
  /** Set by the page: hears that the user has rewritten a rule of their own, or deleted it. */
  onRewritten?: (lesson: string, before: string, after?: string) => void;

  /** What the views have found wrong with rules that are in the scenario, the picture's first. */
  private found: Mistake[] = [];
  /** By lesson. */
  private open: Map<string, OpenRule>;
  private typedAt = 0;
  private turns = new WeakMap<OpenRule, symbol>();

  constructor(private session: Session, host: Host, private redraw: () => void) {
    // The labs of one notebook share the storage, but not their editors.
    this.open = new Map(host.ownsPage ? stored?.open : []);
    session.onSetAside = (lesson, mistake) => {
      this.open.set(lesson, { taken: mistake.text!, place: -1, mistake });
      this.changed();
    };
  }

  /** After Back or Forward, the editor goes on with the version that is now in its place. */
  ruleIn({ lesson, rules }: Scenario): OpenRule | undefined {
    const rule = this.open.get(lesson);
    if (rule && rules.includes(rule.taken)) rule.place = rules.indexOf(rule.taken);
    else if (rule && rules[rule.place] && !typed.has(rule.taken)) rule.taken = rules[rule.place];
    return rule;
  }

  textOf = ({ taken }: OpenRule) => typed.get(taken) ?? taken;

  mistakeIn = (rule: OpenRule) =>
    rule.mistake ?? this.found.find(({ text }) => text === this.textOf(rule));

  edit({ lesson, rules }: Scenario, place: number) {
    this.open.set(lesson, { taken: rules[place], place });
    this.changed();
  }

  /** Adds a blank rule, or a copy of this built-in one, and opens it. */
  begin(original = "") {
    this.session.revise(
      (now) => ({ ...now, begin: original }),
      undefined,
      (revised) => this.edit(revised, revised.rules.length - 1),
    );
  }

  close({ lesson }: Scenario) {
    this.open.delete(lesson);
    this.changed();
  }

  remove(scenario: Scenario, rule: OpenRule) {
    this.turns.delete(rule);
    this.session.revise((now) => {
      typed.delete(rule.taken);
      this.close(scenario);
      this.onRewritten?.(scenario.lesson, rule.taken);
      return { ...now, without: [rule.taken] };
    });
  }

  type(scenario: Scenario, rule: OpenRule, text: string) {
    this.keep(rule, text);
    this.typedAt = performance.now();
    this.send(scenario, rule);
  }

  /** Of the texts that wait for their turn, only the last is sent. */
  send({ lesson }: Scenario, rule: OpenRule) {
    const turn = Symbol();
    const isLast = () => this.turns.get(rule) === turn;
    this.turns.set(rule, turn);
    let sent = "";

    const request = (now: Scenario) => {
      if (!isLast() || now.lesson !== lesson) return;
      sent = this.textOf(rule);
      return { ...now, write: { text: sent, replacing: rule.taken, shared: !!rule.isAnswer } };
    };
    const refused = ({ mistake, message }: Refusal) => {
      setTimeout(() => {
        if (isLast()) rule.mistake = mistake ?? { line: null, reason: message };
        this.changed();
      }, this.typedAt + PAUSE_MS - performance.now());
    };
    this.session.revise(request, refused, () => {
      const text = this.textOf(rule);
      typed.delete(rule.taken);
      if (!rule.isAnswer) this.onRewritten?.(lesson, rule.taken, sent);
      Object.assign(rule, { taken: sent, mistake: undefined });
      this.keep(rule, text);
    });
  }

  /** Marks what a view has found, until the function that this returns is called. */
  report(mistake: Mistake, isFromPanel = false): () => void {
    const entry = { ...mistake };
    if (isFromPanel) entry.reason += ` ${IN_A_PANEL}`;
    this.found = isFromPanel ? [...this.found, entry] : [entry, ...this.found];
    this.redraw();
    return () => {
      this.found = this.found.filter((other) => other !== entry);
      this.redraw();
    };
  }

  /** Leaves nothing that was typed in the tab's storage. */
  forget() {
    typed.clear();
    this.open.clear();
    this.changed();
  }

  private keep({ taken }: OpenRule, text: string) {
    if (text === taken) typed.delete(taken);
    else typed.set(taken, text);
    this.changed();
  }

  private changed() {
    const kept: Stored = { open: [...this.open], typed: [...typed] };
    withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(kept)), inTab);
    this.redraw();
  }
}
