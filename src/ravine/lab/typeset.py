"""Numbers and formulas as the page prints them."""

import re

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"


def number(value: float, digits: int = 4) -> str:
    """
    >>> number(-1.5e-7), number(1.6)
    ('−1.5e−7', '1.6')
    """
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return (f"{mantissa}e{int(exponent)}" if exponent else mantissa).replace("-", "−")


def formula(reading: str) -> str:
    """A formula's reading as a book prints it. The parser reads this form too.

    >>> formula("f(x) = 3*x^2 - x^2.5")
    'f(x) = 3·x² − x^2.5'
    """
    raised = re.sub(r"\^(\d)(?![\d.e^])", lambda power: _SUPERSCRIPTS[int(power[1])], reading)
    return raised.replace("*", "·").replace("-", "−")
