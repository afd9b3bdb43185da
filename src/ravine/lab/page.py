"""The HTML around the bundle: the page that is served, and the replay that needs no Python."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from pathlib import Path

BUNDLE = Path(__file__).parent / "static" / "lab.js"

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {scripts}; \
connect-src {connections}; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'">
<title>{title}</title>
<link rel="icon" href="data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' \
viewBox='0 -3 28 28'><path d='M2 2Q14 36 26 2' fill='none' stroke='teal' stroke-width='3'/>\
<circle cx='16' cy='6' r='4.5' fill='%23d55e00'/></svg>">
<body style="margin: 0">
<noscript>The lab needs JavaScript.</noscript>
{body}
</html>
"""


def bundle() -> str:
    if not BUNDLE.exists():
        raise FileNotFoundError(
            "The lab's front end is not built. In a checkout, run `make bundle`."
        )
    return BUNDLE.read_text(encoding="utf-8")


def served() -> str:
    body = '<ravine-lab></ravine-lab>\n<script type="module" src="lab.js"></script>'
    return _PAGE.format(title="Ravine lab", scripts="'self'", connections="'self'", body=body)


def replay(title: str, saved: Mapping[str, object]) -> str:
    """One file. Its policy lets only the bundle run, and lets nothing be fetched."""
    script = bundle()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(saved).replace("<", "\\u003c")
    body = (
        f'<ravine-lab><script type="application/json">{data}</script></ravine-lab>\n'
        f'<script type="module">{script}</script>'
    )
    title = html.escape(f"{title} · Ravine")
    return _PAGE.format(title=title, scripts=f"'sha256-{digest}'", connections="'none'", body=body)
