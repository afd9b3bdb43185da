import greek from "inter/files/inter-greek-wght-normal.woff2" with { type: "bytes" };
import latin from "inter/files/inter-latin-wght-normal.woff2" with { type: "bytes" };
import serif from "source-serif/files/source-serif-4-latin-wght-normal.woff2" with {
  type: "bytes",
};
import controls from "./controls.css" with { type: "text" };
import course from "./course.css" with { type: "text" };
import figures from "./figures.css" with { type: "text" };
import network from "./network.css" with { type: "text" };
import page from "./page.css" with { type: "text" };
import panels from "./panels.css" with { type: "text" };

const FONTS = [["Ravine Sans", latin], ["Ravine Greek", greek], ["Ravine Serif", serif]] as const;

export function styleSheet(): CSSStyleSheet {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync([page, controls, figures, panels, network, course].join("\n"));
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
