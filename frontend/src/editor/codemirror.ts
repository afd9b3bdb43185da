/*! The editor of Ravine's lab (MIT). Bundled with CodeMirror, Lezer, style-mod, w3c-keyname, crelt
 * and find-cluster-break (all MIT, © Marijn Haverbeke and others). */

// A bundle of its own, which `Editor.tsx` loads. The rest of the page may import only its types.

import {
  defaultKeymap,
  history,
  historyKeymap,
  indentLess,
  indentMore,
  indentWithTab,
  undo,
} from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { Annotation } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Mistake } from "../hosts/host.ts";

const COMMANDS = { indent: indentMore, unindent: indentLess, undo };
const HOUR_MS = 3_600_000;

/** The classes are in `styles/editor.css`, and so follow the theme. */
const HIGHLIGHTS = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], class: "keyword" },
  { tag: tags.number, class: "numeral" },
  { tag: [tags.comment, tags.string], class: "remark" },
  { tag: tags.function(tags.definition(tags.variableName)), class: "defined" },
]);

/** Tab indents only after a click or another key, so that someone who is tabbing through the page
 * passes by. CodeMirror itself lets Tab leave after Escape. */
const TAB_PASSES_BY = EditorView.domEventObservers({
  focus: (_, view) => view.setTabFocusMode(HOUR_MS),
  click: (_, view) => view.setTabFocusMode(false),
});

const fromPage = Annotation.define<true>();

export class CodeEditor {
  private view: EditorView;

  constructor(parent: Element, text: string, label: string, onChange: (text: string) => void) {
    this.view = new EditorView({
      parent,
      root: parent.getRootNode() as ShadowRoot,
      doc: text,
      extensions: [
        pythonLanguage,
        syntaxHighlighting(HIGHLIGHTS),
        indentUnit.of("    "),
        indentOnInput(),
        bracketMatching(),
        lineNumbers(),
        history(),
        keymap.of([...defaultKeymap, ...historyKeymap, indentWithTab]),
        TAB_PASSES_BY,
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          const isTyped = !transactions.some((one) => one.annotation(fromPage));
          if (docChanged && isTyped) onChange(state.doc.toString());
        }),
      ],
    });
  }

  /** Replaces the text, as one step that can be undone. */
  show(text: string) {
    const { state } = this.view;
    if (state.toText(text).eq(state.doc)) return;
    const changes = { from: 0, to: state.doc.length, insert: text };
    this.view.dispatch({ changes, annotations: fromPage.of(true) });
  }

  mark(mistake?: Mistake | null) {
    const { state } = this.view;
    const marks: Diagnostic[] = [];
    if (mistake?.line) {
      const { from, to, text } = state.doc.line(Math.min(mistake.line, state.doc.lines));
      const start = from + Math.max(0, text.search(/\S/));
      marks.push({ from: start, to, severity: "error", message: mistake.reason });
    }
    this.view.dispatch(setDiagnostics(state, marks));
  }

  run(command: keyof typeof COMMANDS) {
    COMMANDS[command](this.view);
  }

  focus() {
    this.view.focus();
  }

  destroy() {
    this.view.destroy();
  }
}
