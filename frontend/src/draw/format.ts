import { isPython } from "../model/scenario.ts";

const COUNTS = new Intl.NumberFormat("en");

/** A number with a true minus sign, rounded to `digits` significant digits and no further. */
export function number(value: number, digits = 7): string {
  if (Number.isNaN(value)) return "NaN";
  if (value < 0) return `−${number(-value, digits)}`;
  if (value === Infinity) return "∞";
  if (value === 0 || (value >= 1e-4 && value < 1e6)) return String(+value.toPrecision(digits));
  const [mantissa, exponent] = value.toExponential(digits - 1).split("e");
  return `${+mantissa}e${number(+exponent)}`;
}

/** Python's sentence, with its numbers spelt as the page's are, so that none breaks at a sign. */
export function typeset(sentence: string): string {
  return sentence.replace(/(?<=\d)e([-+]\d+)/g, (_, power) => `e${number(+power)}`)
    .replace(/(?<=[\s(])-(?=\d)/g, "−");
}

/** A schedule that was given in Python has no text. */
export function setting(value: number | string, digits?: number): string {
  if (typeof value === "number") return number(value, digits);
  return isPython(value) ? "scheduled" : value;
}

/** A setting's number, or the one that its schedule begins with, as in cosine(0.1). */
export function sizeOf(value: number | string): number | undefined {
  return typeof value === "number"
    ? value
    : parseFloat(value.replace(/^[a-z-]+\(/, "")) || undefined;
}

/** A number as the right-hand operand of a sum or product. */
export function operand(value: number, digits?: number): string {
  const text = number(value, digits);
  return value < 0 ? `(${text})` : text;
}

export function point(values: number[], digits?: number): string {
  const text = values.map((value) => number(value, digits)).join(", ");
  return values.length > 1 ? `(${text})` : text;
}

export function plural(count: number, noun: string): string {
  return `${COUNTS.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** Reads 0.25, 1e-3, −2, 1/9 and 0,25. Anything else is NaN, and so is the ambiguous 1,000. */
export function parse(text: string): number {
  const terms = text.replace("≈", "").replaceAll("−", "-").split("/").map((term) => {
    if (/^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$/.test(term)) return NaN;
    return term.trim() ? Number(term.replace(",", ".")) : NaN;
  });
  return terms.length > 2 ? NaN : terms[0] / (terms[1] ?? 1);
}

/** A value for its box: 1/9 for 0.1111111111111111, and ≈ before one that is too long to fit. */
export function boxed(value: number | string): string {
  if (typeof value === "string") return setting(value);
  for (let below = 3; below < 100 && String(value).length > 12; below++) {
    if (Math.round(value * below) / below === value && Math.abs(value) < 1e6) {
      return `${Math.round(value * below)}/${below}`;
    }
  }
  return String(value).length > 12 && !Number.isInteger(value)
    ? `≈${number(value, 3)}`
    : String(value);
}
