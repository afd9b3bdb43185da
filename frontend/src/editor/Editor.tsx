import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Host, Mistake } from "../hosts/host.ts";
import { useLab } from "../model/lab.ts";
import type { CodeEditor } from "./codemirror.ts";

/** For a phone, which has no keys for these. */
const KEYS = { unindent: "Unindent", indent: "Indent", undo: "Undo" } as const;

let loading: Promise<{ CodeEditor: typeof CodeEditor }> | undefined;

function load(host: Host) {
  loading ??= host.editorAddress!().then((address) => import(address));
  loading.catch(() => loading = undefined);
  return loading;
}

/** Python's message, with what it has put in backticks set as code. */
export const withCode = (message: string) =>
  message.split("`").map((part, i) => i % 2 ? <code key={i}>{part}</code> : part);

interface Props {
  /** It must follow `onChange` at once, since any other text replaces what is typed. */
  text: string;
  onChange(text: string): void;
  mistake?: Mistake | null;
  label: string;
  /** Whether it takes the keyboard as it opens. */
  focused?: boolean;
}

/** A rule's text. It is only shown until the editor has loaded, and always in a replay. */
export function Editor(props: Props) {
  const { text, mistake, label } = props;
  const { host } = useLab();
  const place = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;
  const [editor, setEditor] = useState<CodeEditor>();
  const [hasFailed, setFailed] = useState(false);

  useEffect(() => {
    if (!host.editorAddress || hasFailed) return;
    let opened: CodeEditor | undefined;
    let isWanted = true;
    load(host).then(({ CodeEditor }) => {
      if (!isWanted) return;
      const { text } = latest.current;
      opened = new CodeEditor(place.current!, text, label, (to) => latest.current.onChange(to));
      setEditor(opened);
    }, () => setFailed(true));
    return () => {
      isWanted = false;
      opened?.destroy();
    };
  }, [hasFailed]);
  useLayoutEffect(() => {
    if (!editor || !props.focused) return;
    editor.focus();
    // On a phone this leaves the picture in view above it.
    const whole = place.current!.parentElement!;
    whole.scrollIntoView({ block: whole.getBoundingClientRect().top < 0 ? "end" : "nearest" });
  }, [editor]);
  useLayoutEffect(() => editor?.show(text), [editor, text]);
  useLayoutEffect(() => editor?.mark(mistake), [editor, text, mistake?.line, mistake?.reason]);

  return (
    <div class="editor">
      <div class="code" ref={place} />
      {!editor && <pre class="code">{text}</pre>}
      {editor && (
        <div class="keys">
          {Object.entries(KEYS).map(([command, title]) => (
            <button
              key={command}
              type="button"
              // The text keeps the focus, or a phone would put its keyboard away.
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => editor.run(command as keyof typeof KEYS)}
            >
              {title}
            </button>
          ))}
          <small>Tab indents. To leave, press Esc and then Tab.</small>
        </div>
      )}
      {hasFailed && (
        <p class="mistake" role="alert">
          The editor could not be loaded.{" "}
          <button type="button" onClick={() => setFailed(false)}>Try again</button>
        </p>
      )}
      <p class="mistake" role="status">
        {mistake?.line && <b>{`Line ${mistake.line}: `}</b>}
        {mistake && withCode(mistake.reason)}
      </p>
    </div>
  );
}
