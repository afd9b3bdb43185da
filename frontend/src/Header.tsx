import { IconButton } from "./controls/IconButton.tsx";
import { useLab } from "./model/lab.ts";
import { TakeAway } from "./takeaway/TakeAway.tsx";

export function Header() {
  const { host, theme } = useLab();
  return (
    <header>
      <span class="wordmark">
        <svg viewBox="0 0 28 22" aria-hidden="true">
          <path d="M2 2Q14 36 26 2" />
          <circle cx="18.5" cy="6.5" r="3.4" />
        </svg>
        Ravine
      </span>
      {host.live && <Lessons />}
      <div class="header-tools">
        <TakeAway />
        <IconButton
          icon={theme.dark ? "sun" : "moon"}
          label={theme.dark ? "Light theme" : "Dark theme"}
          onClick={theme.toggle}
        />
      </div>
    </header>
  );
}

function Lessons() {
  const { catalog, latest, visit } = useLab();
  return (
    <nav aria-label="Lessons">
      {catalog.lessons.map(({ name, tab, claim }) => (
        <button
          key={name}
          type="button"
          class={claim ? undefined : "free"}
          aria-current={name === latest().lesson ? "page" : undefined}
          onClick={() => visit(name)}
        >
          {tab}
        </button>
      ))}
    </nav>
  );
}
