"""Tells a text whose typos were fixed from one that may now ask something else.

In doubt it is something else. An answer is then set aside, which beats marking it wrongly.
"""

import re
from collections import Counter
from difflib import SequenceMatcher

from ravine import rules

MOST_TYPOS = 3
# Numbers, words, LaTeX's commands and signs. Punctuation and Markdown's marks are left out.
_TOKEN = re.compile(r"""\d*[.,]\d+\w*|\\?[^\W_]+|[^\s.,;:?!'"‘’“”*_`$]""")
_SMALL_WORDS = {"a", "an", "the", "of", "to", "is", "it", "that", "you"}
_TERMS = {*rules.ALL_RULES, "sine", "sinh", "sign", "cosh", "tanh", "loss", "less", "last", "least"}
"""Words that are one letter from another that an exercise may well have in their place."""


def differ_by_typos(old: str, new: str) -> bool:
    """True also if they do not differ.

    >>> differ_by_typos("Waht is teh largest step", "What is the largest step?")
    True
    >>> differ_by_typos("Write Adam.", "Write AdamW."), differ_by_typos("By 40?", "By 30?")
    (False, False)
    """
    before, after = _tokens(old), _tokens(new)
    if (Counter(before) - Counter(after)).total() > 2 * MOST_TYPOS:
        return False  # The rest is slow on long texts.
    edits = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    typos = 0
    for action, i, i_end, j, j_end in edits:
        if action == "equal":
            continue
        gone, come = before[i:i_end], after[j:j_end]
        if not _is_correction(gone, come, neighbours=before[i - 1 : i] + before[i_end : i_end + 1]):
            return False
        typos += max(1, min(len(gone), len(come)))
    return typos <= MOST_TYPOS


def _tokens(text: str) -> list[str]:
    """A single letter keeps its case, since r and R may be two quantities."""
    return [token.lower() if len(token) > 1 else token for token in _TOKEN.findall(text)]


def _is_correction(gone: list[str], come: list[str], neighbours: list[str]) -> bool:
    if not all(word.isalpha() for word in gone + come):
        return False
    if not (gone and come):
        (word, *more) = gone + come
        # Among other letters and signs, `a` is a quantity.
        is_in_maths = len(word) == 1 and not all(len(one) > 1 for one in neighbours)
        return not (more or is_in_maths) and (word in _SMALL_WORDS or word in neighbours)
    if len(gone) != len(come):
        return "".join(gone) == "".join(come)
    return all(map(_is_misspelt, gone, come))


def _is_misspelt(old: str, new: str) -> bool:
    """Whether two letters were swapped, or one after the first was changed, added or dropped."""
    if old in _TERMS and new in _TERMS:
        return False
    if min(len(old), len(new)) < 2:
        return {old.lower(), new.lower()} == {"a", "an"}
    place = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    if place is None:
        place = min(len(old), len(new))
    old_rest, new_rest = old[place:], new[place:]
    if len(old) > 2 and old_rest[:2] == new_rest[:2][::-1] and old_rest[2:] == new_rest[2:]:
        return True
    if place == 0 or (max(len(old), len(new)) < 4 and new not in _SMALL_WORDS):
        return False
    return new_rest[1:] in (old_rest, old_rest[1:]) or new_rest == old_rest[1:]
