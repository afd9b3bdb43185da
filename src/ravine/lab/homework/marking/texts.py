"""What students typed, made fit to show. `printable` then takes out any control characters."""

import re

from ravine.lab.homework.work import Answer


def tidied(text: str) -> str:
    """With ordinary spaces and line ends, and without the joiners that some scripts have."""
    text = "\n".join(text.expandtabs(4).splitlines())
    return re.sub(r"[^\S\n]", " ", re.sub("[\u200c\u200d]", "", text)).strip("\n")


def one_line(text: str, most: int = 200) -> str:
    line = " ".join(tidied(text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def in_full(answer: Answer) -> str:
    sliders = ", ".join(f"{name} = {value}" for name, value in answer.sliders.items())
    return tidied("\n".join(filter(None, [answer.text.rstrip(), sliders])))
