import { useLayoutEffect, useRef } from "preact/hooks";
import { Contents, Tick } from "./Contents.tsx";
import { IconButton } from "./controls/IconButton.tsx";
import { Label } from "./draw/Prose.tsx";
import { clamp } from "./draw/scale.ts";
import { HandIn } from "./homework/HandIn.tsx";
import { hasNavigation } from "./hosts/link.ts";
import { tabsOf, useLab } from "./model/lab.ts";
import { RULES } from "./model/notation.ts";
import type { Scenario } from "./model/scenario.ts";
import { Steady } from "./model/Steady.tsx";
import { TakeAway } from "./takeaway/TakeAway.tsx";

export function Header() {
  const { host, catalog, theme, progress, latest } = useLab();
  return (
    <header>
      <span class="wordmark">
        <svg viewBox="0 0 28 22" aria-hidden="true">
          <path d="M2 2Q14 36 26 2" />
          <circle cx="18.5" cy="6.5" r="3.4" />
        </svg>
        <span>
          <Label text={catalog.course.name} />
        </span>
      </span>
      <Steady reads={[latest().lesson, progress]}>{hasNavigation(host) && <Lessons />}</Steady>
      <div class="header-tools">
        <Notation />
        <TakeAway />
        <HandIn />
        <IconButton
          icon={theme.dark ? "sun" : "moon"}
          label={theme.dark ? "Light theme" : "Dark theme"}
          onClick={theme.toggle}
        />
      </div>
    </header>
  );
}

function Notation() {
  const { latest, change } = useLab();
  return (
    <select
      aria-label="Notation"
      value={latest().notation}
      onChange={({ currentTarget: { value } }) =>
        change({ notation: value as Scenario["notation"] }, latest())}
    >
      {RULES.map(({ name, rule }) => <option key={name} value={name}>{rule}</option>)}
    </select>
  );
}

/** The contents, the lessons of the chapter that is open, and the free pages. */
function Lessons() {
  const { catalog, latest, visit, progress } = useLab();
  const here = latest().lesson;
  const { chapters } = catalog.course;
  const chapter = chapters.find(({ lessons }) => lessons.includes(here));
  const tabs = tabsOf(catalog).filter(({ name, free }) =>
    free || !chapters.length || chapter?.lessons.includes(name)
  );
  // The tabs are one row, which scrolls if it must.
  const row = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { clientWidth, scrollLeft } = row.current!;
    const tab = row.current!.querySelector<HTMLElement>("[aria-current]");
    if (!tab) return;
    const least = tab.offsetLeft + tab.offsetWidth - clientWidth;
    row.current!.scrollLeft = clamp(scrollLeft, least, tab.offsetLeft);
  }, [here]);
  return (
    <nav aria-label="Lessons">
      <Contents />
      <div class="tabs" ref={row}>
        {chapter && !tabs.every(({ free }) => free) && (
          <span class="chapter">
            {chapters.indexOf(chapter) + 1}. <Label text={chapter.title} />
          </span>
        )}
        {tabs.map((lesson) => (
          <button
            key={lesson.name}
            type="button"
            class={lesson.free ? "tab free" : "tab"}
            aria-current={lesson.name === here ? "page" : undefined}
            onClick={() => visit(lesson.name)}
          >
            <Label text={lesson.tab} />
            {progress.isDone(lesson) && <Tick />}
          </button>
        ))}
      </div>
    </nav>
  );
}
