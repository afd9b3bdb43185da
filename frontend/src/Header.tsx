import { IconButton } from "./controls/IconButton.tsx";
import { hasNavigation } from "./hosts/link.ts";
import { tabsOf, useLab } from "./model/lab.ts";
import { TakeAway } from "./takeaway/TakeAway.tsx";

export function Header() {
  const { host, catalog, theme } = useLab();
  return (
    <header>
      <span class="wordmark">
        <svg viewBox="0 0 28 22" aria-hidden="true">
          <path d="M2 2Q14 36 26 2" />
          <circle cx="18.5" cy="6.5" r="3.4" />
        </svg>
        {catalog.course.name}
      </span>
      {hasNavigation(host) && <Lessons />}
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
      {tabsOf(catalog).map(({ name, tab, free }) => (
        <button
          key={name}
          type="button"
          class={free ? "free" : undefined}
          aria-current={name === latest().lesson ? "page" : undefined}
          onClick={() => visit(name)}
        >
          {tab}
        </button>
      ))}
    </nav>
  );
}
