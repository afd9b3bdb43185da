"""The HTML around the bundle: the page that is served, a site's, and a replay."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from pathlib import Path

BUNDLE = Path(__file__).parent / "static" / "lab.js"
SITE_MARK = "<ravine-lab site>"

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1,
  interactive-widget=resizes-content">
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
_UNZIP_AND_RUN = """
const unzipped = (await fetch(SCRIPT)).body.pipeThrough(new DecompressionStream("gzip"));
const headers = { "content-type": "text/javascript" };
await import(URL.createObjectURL(await new Response(unzipped, { headers }).blob()));
"""
# The lab takes its place on starting, which is usually before it shows.
_IF_NOT_STARTED = """<style>@keyframes late { from { visibility: hidden } }</style>
<p style="margin: 2em; font-family: sans-serif; animation: late 3s step-end">The lab is loading.
If it does not appear, reload the page. It needs a web server: to open it from a folder, run
<code>python -m http.server</code> there.</p>"""


def bundle(name: str = "lab") -> str:
    if not (path := BUNDLE.with_stem(name)).exists():
        raise FileNotFoundError(
            "The lab's front end is not built. In a checkout, run `make bundle`."
        )
    return path.read_text(encoding="utf-8")


def maths_font() -> bytes:
    """Apart from the bundle, so that the first picture does not wait for it."""
    return BUNDLE.with_name("maths.woff2").read_bytes()


def served() -> str:
    body = '<ravine-lab></ravine-lab>\n<script type="module" src="lab.js"></script>'
    return _PAGE.format(title="Ravine lab", scripts="'self'", connections="'self'", body=body)


def _data(value: Mapping[str, object]) -> str:
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _allowing(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def site(title: str, script: str, contents: Mapping[str, object]) -> str:
    """`script` names the gzipped bundle, since not every host would gzip it."""
    start = _UNZIP_AND_RUN.replace("SCRIPT", json.dumps(script))
    body = (
        f'<script type="module">{start}</script>\n'
        f"{SITE_MARK}{_IF_NOT_STARTED}{_data(contents)}</ravine-lab>"
    )
    # The worker is made from a blob, and so is under this policy too. Python there needs eval.
    scripts = f"'self' blob: 'unsafe-eval' {_allowing(start)}"
    return _PAGE.format(title=html.escape(title), scripts=scripts, connections="'self'", body=body)


def replay(title: str, saved: Mapping[str, object]) -> str:
    """One file. Its policy lets only the bundle run, and lets nothing be fetched."""
    script = bundle()
    body = f'<ravine-lab>{_data(saved)}</ravine-lab>\n<script type="module">{script}</script>'
    title = html.escape(f"{title} · Ravine")
    return _PAGE.format(title=title, scripts=_allowing(script), connections="'none'", body=body)
