"""Checks a number, as people type one."""

import math
import re

from ravine.lab.homework.verdict import Verdict, right, wrong
from ravine.objectives import constant
from ravine.wording import quote

MAX_CHARACTERS = 100
_ROUNDING = 1e-12
_DIGITS = re.compile(r"\d+(?:(?:[.,]| +|\. +)\d+)*")


def read(text: str) -> float:
    """
    >>> read("η ≈ 0,25"), read(" 2 / 8 "), read("−2.5 e-1"), read("25 %"), read("1 000")
    (0.25, 0.25, -0.25, 0.25, 1000.0)
    """
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"A number has at most {MAX_CHARACTERS} characters.")
    typed = re.split("[=≈<≤]", " ".join(text.split()))[-1].strip(" $~").removesuffix(".")
    # With spaces in it, an exponent would read as a product with Euler's number.
    typed = re.sub(r"(?<=\d) ?[eE] ?([-−–+]?) ?(?=\d)", r"e\1", typed)
    typed = re.sub(r"(?<=\d) ?x ?(?=10)", "*", typed)
    typed = _DIGITS.sub(lambda digits: _with_point(digits[0]), typed)
    try:
        value = float(constant(typed.removesuffix("%")))
    except (ValueError, ArithmeticError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{quote(text.strip())} is not a number, such as 0.25, 1/4 or 2.5e-1.")
    return value / 100 if typed.endswith("%") else value


def _with_point(digits: str) -> str:
    """Digits with marks among them, as Python writes that number."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        whole, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise ValueError(f"{digits} may mean {whole} or {decimal}. Write one of those.")
    if re.fullmatch(r"(\d+|\d{1,3}( \d{3})+)([.,] ?\d+( \d+)*)?", digits):
        return digits.replace(" ", "").replace(",", ".")
    if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", digits):
        return digits.replace(",", "")
    if re.fullmatch(r"\d{1,3}(\.\d{3})+(,\d+)?", digits):
        return digits.replace(".", "").replace(",", ".")
    raise ValueError(f"{quote(digits)} reads as more than one number. Give one.")


def check(given: float, wanted: float, tolerance: float) -> Verdict:
    def is_near(value: float, share: float = tolerance) -> bool:
        return abs(given - value) <= (share + _ROUNDING) * abs(value)

    if is_near(wanted):
        return right("Right.")
    if is_near(-wanted):
        return wrong("Not right. Check its sign.")
    if is_near(wanted, min(5 * tolerance, tolerance + 0.1)):
        return wrong(f"Close, but not within {100 * tolerance:g}%.")
    if is_near(2 * wanted) or is_near(wanted / 2):
        return wrong("Not right. Look for a factor of 2.")
    return wrong("Not right.")
