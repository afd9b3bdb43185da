from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from ravine import rules
from ravine.render import palette

both_themes = pytest.mark.parametrize("dark", [False, True])


def linear(colour):
    rgb = np.array(to_rgb(colour))
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def cielab(colour):
    to_xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    x, y, z = np.cbrt(to_xyz @ linear(colour) / np.sum(to_xyz, axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def closest(colours):
    """The smallest CIE76 difference. About 2 can just be seen, and 20 is told at a glance."""
    return min(np.linalg.norm(cielab(a) - cielab(b)) for a, b in combinations(colours, 2))


@both_themes
@pytest.mark.parametrize(
    "methods",
    [
        list(palette.METHOD_COLOURS),
        ["heavy-ball"] * 6,
        ["mine", "gd", "heavy-ball", "yours", "nesterov", "mine", "adam"],
    ],
)
def test_runs_are_told_apart_at_a_glance(methods, dark):
    assert closest(palette.colours(methods, dark)) > 20


def test_a_built_in_method_keeps_its_colour_in_any_company():
    for name in rules.RULES:
        assert palette.colours(["mine", name, name])[1] == palette.METHOD_COLOURS[name]
    assert len(set(palette.colours(["mine"] * 100))) == 100


def test_nesterov_and_adam_differ_in_the_dark_theme_as_lines_and_as_text():
    nesterov, adam = palette.inks(["nesterov", "adam"], dark=True)
    assert all(closest([nesterov[use], adam[use]]) > 40 for use in ("line", "text"))


@both_themes
def test_names_can_be_read_on_a_card(dark):
    card = "#171d23" if dark else "#ffffff"
    for ink in palette.inks([*palette.METHOD_COLOURS, *["mine"] * 10], dark):
        low, high = sorted(linear(c) @ [0.2126, 0.7152, 0.0722] for c in (ink["text"], card))
        assert (high + 0.05) / (low + 0.05) >= 4.5
