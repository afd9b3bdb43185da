# The lab's front end. The including Makefile defines BIN and PYTHON.
.PHONY: bundle lint-frontend browser

DENO = cd frontend && $(abspath $(BIN))/deno

bundle:
	$(BIN)/python hatch_build.py

lint-frontend:
	$(DENO) fmt --check --quiet
	$(DENO) lint --quiet
	$(DENO) check --quiet src/main.tsx src/hosts/site/worker.ts src/hosts/site/offline.ts

# Chromium on PATH; else Debian's package when root; else Playwright's own.
browser:
	@command -v chromium >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && apt-get update -qq \
	     && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium; } \
	|| $(BIN)/python -m playwright install chromium
