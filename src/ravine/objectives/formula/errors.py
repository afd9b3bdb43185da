_CONTEXT = 35


class FormulaError(ValueError):
    """A formula that cannot be read. `start` and `end` mark the place in `text`."""

    def __init__(self, summary: str, text: str, start: int, end: int) -> None:
        super().__init__(summary, text, start, end)
        self.summary, self.text, self.start, self.end = summary, text, start, end

    def __str__(self) -> str:
        first = max(0, self.start - _CONTEXT)
        shown = self.text[first : self.start + _CONTEXT]
        excerpt = "".join(c if c.isprintable() else " " for c in shown)
        marks = "^" * max(1, min(self.end - self.start, _CONTEXT))
        return f"{self.summary}\n  {excerpt}\n  {' ' * (self.start - first)}{marks}"
