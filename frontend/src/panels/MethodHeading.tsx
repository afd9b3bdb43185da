import { useLab } from "../model/lab.ts";

/** A method's name in its colour, at the head of a table's row or column. */
export function MethodHeading(
  { method, scope, text }: { method: string; scope: "row" | "col"; text?: string },
) {
  const { label, theme } = useLab();
  return <th scope={scope} style={{ color: theme.text(method) }}>{text ?? label(method)}</th>;
}

export function MethodColumns({ methods }: { methods: string[] }) {
  return <>{methods.map((key) => <MethodHeading key={key} method={key} scope="col" />)}</>;
}
