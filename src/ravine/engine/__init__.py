"""One run, one sweep, one fit: their results and outcomes."""
