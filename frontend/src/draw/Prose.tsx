import { Fragment } from "preact";
import type { Text } from "../model/answers.ts";
import { useLab } from "../model/lab.ts";
import { useNotation } from "../model/notation.ts";

const ELEMENTS = {
  maths: "span",
  variable: "i",
  bold: "b",
  above: "sup",
  below: "sub",
  break: "span",
} as const;

/** A lesson's text. Python has typeset its maths, and only these few elements can come of it. */
export function Prose({ text }: { text: Text }) {
  const { catalog, lesson } = useLab();
  const { written } = useNotation();
  // A teacher's μ may stand for something else.
  const spelt = catalog.built_in.includes(lesson.name) ? written : String;
  return (
    <>
      {text.map((node, i) => {
        if (typeof node === "string") return <Fragment key={i}>{spelt(node)}</Fragment>;
        const [kind, contents] = node;
        const Element = ELEMENTS[kind];
        return (
          <Element key={i} class={`prose-${kind}`}>
            <Prose text={contents} />
          </Element>
        );
      })}
    </>
  );
}
