import greek from "inter/files/inter-greek-wght-normal.woff2" with { type: "bytes" };
import latin from "inter/files/inter-latin-wght-normal.woff2" with { type: "bytes" };
import serif from "source-serif/files/source-serif-4-latin-wght-normal.woff2" with {
  type: "bytes",
};
import controls from "./controls.css" with { type: "text" };
import course from "./course.css" with { type: "text" };
import editor from "./editor.css" with { type: "text" };
import figures from "./figures.css" with { type: "text" };
import homework from "./homework.css" with { type: "text" };
import layout from "./layout.css" with { type: "text" };
import network from "./network.css" with { type: "text" };
import page from "./page.css" with { type: "text" };
import panels from "./panels.css" with { type: "text" };
import prose from "./prose.css" with { type: "text" };

const FONTS = [["Ravine Sans", latin], ["Ravine Greek", greek], ["Ravine Serif", serif]] as const;

export function styleSheet(): CSSStyleSheet {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(
    [page, controls, figures, panels, network, course, editor, layout, homework, prose].join("\n"),
  );
  return sheet;
}

/** Fonts belong to the document: a shadow root cannot declare its own. */
export function loadFonts() {
  const loaded = [...document.fonts].map((font) => font.family);
  for (const [family, bytes] of FONTS) {
    if (loaded.some((name) => name.includes(family))) continue;
    document.fonts.add(new FontFace(family, bytes, { weight: "200 900" }));
  }
}

const MATHS = "Ravine Maths";
let isMathsFontAskedFor = false;

/** It is as large as all the rest, so it comes once maths is on screen. Until then, or if it cannot
 * be had, the system's maths font serves. */
export async function loadMathsFont(bytes: () => Promise<Int8Array>) {
  const isLoaded = [...document.fonts].some(({ family }) => family.includes(MATHS));
  if (isLoaded || isMathsFontAskedFor) return;
  isMathsFontAskedFor = true;
  try {
    document.fonts.add(new FontFace(MATHS, await bytes() as Int8Array<ArrayBuffer>));
  } catch {
    isMathsFontAskedFor = false;
  }
}
