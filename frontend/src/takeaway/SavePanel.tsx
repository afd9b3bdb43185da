import { useRef, useState } from "preact/hooks";
import { IconButton } from "../controls/IconButton.tsx";
import { useLab } from "../model/lab.ts";
import { figurePng, figureSvg } from "./figure.ts";
import { captionOf, download } from "./TakeAway.tsx";

const FORMATS = { png: figurePng, svg: figureSvg };

/** Saves the panel that it stands in, as it is on the screen. */
export function SavePanel({ title, waiting }: { title: string; waiting?: boolean }) {
  const lab = useLab();
  const element = useRef<HTMLSpanElement>(null);
  const [open, setOpen] = useState(false);
  const [failure, setFailure] = useState("");
  const show = (shown: boolean) => {
    if (shown) lab.play(false);
    else element.current!.querySelector("button")!.focus();
    setFailure("");
    setOpen(shown);
  };
  async function save(format: keyof typeof FORMATS) {
    const name = title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.slice(0, 6) ?? [];
    try {
      // The remark on the slice is about the main picture.
      const caption = captionOf(lab).filter(({ text }) => text !== lab.landscape.slice);
      const file = await FORMATS[format](element.current!.closest(".panel")!, caption);
      download(`${["ravine", lab.scenario.lesson, ...name].join("-")}.${format}`, file);
      show(false);
    } catch (error) {
      setFailure((error as Error).message);
    }
  }
  // With an error, the picture is of other settings than a caption would give.
  const disabled = waiting || lab.waiting || !!lab.error;
  return (
    <span
      class="saving"
      ref={element}
      onKeyDown={({ key }) => key === "Escape" && show(false)}
    >
      <IconButton
        icon={open ? "close" : "save"}
        label={open ? "Do not save" : "Save this panel"}
        onClick={() => show(!open)}
      />
      {open &&
        (["png", "svg"] as const).map((format) => (
          <button
            key={format}
            type="button"
            disabled={disabled}
            onClick={() => save(format)}
          >
            {format.toUpperCase()}
          </button>
        ))}
      {failure && <small role="alert">{failure}</small>}
    </span>
  );
}
