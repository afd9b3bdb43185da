import { Fragment } from "preact";
import type { Text } from "../model/answers.ts";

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
  return (
    <>
      {text.map((node, i) => {
        if (typeof node === "string") return <Fragment key={i}>{node}</Fragment>;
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
