"""Moving about the picture: panning in 3D, paths that leave the surface, and fitting the paths."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.lab.driving import button, drag, linked, settled


def pixels(path):
    return np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", path.get_attribute("d")), dtype=float)


def test_in_3d_the_ground_follows_a_shift_drag(visit):
    # From straight above, a point's height does not move it on screen.
    page = visit("lesson=saddle&surface=true&camera=[35,90]&start=[0.5,0.2]")
    start = page.locator(".picture .start")
    before = start.bounding_box()
    page.keyboard.down("Shift")
    drag(page, page.locator(".picture"), (-50, 30))
    settled(page)
    after = start.bounding_box()
    assert (after["x"], after["y"]) == pytest.approx((before["x"] - 50, before["y"] + 30), abs=1.5)
    page.keyboard.press("ArrowLeft")
    settled(page)
    assert start.bounding_box()["x"] == pytest.approx(after["x"] + 40, abs=1.5)
    assert linked(page)["camera"] == [35, 90]


def test_in_3d_a_path_ends_where_the_surface_does(visit):
    page = visit("lesson=saddle&surface=true&camera=[0,90]&updates=200&start=[1.5,0.1]")
    for _ in range(2):
        button(page, "Zoom in").click()
    settled(page)
    floor = pixels(page.locator(".floor"))
    for mark in page.locator(".picture .trail, .picture .dots").all():
        drawn = pixels(mark)
        assert (drawn >= floor.min(axis=0) - 0.2).all()
        assert (drawn <= floor.max(axis=0) + 0.2).all()
    assert len(pixels(page.locator(".picture .trail").last)) > 3
    expect(page.locator(".picture .out-of-view")).to_have_count(2)
    expect(page.locator(".picture")).to_contain_text("Heavy ball at (")


@pytest.mark.parametrize(
    ("fragment", "widest"),
    [
        ("lesson=ravine&lr=0.9&steps=200", 200),  # Both diverge.
        ("lesson=ravine&lr=0.55&steps=900", 10),  # Heavy ball does not.
        ("lr=1.6&updates=20", 10),  # Nesterov is on its way.
    ],
)
def test_fitting_the_paths_lets_a_runaway_leave(visit, fragment, widest):
    page = visit(fragment)
    button(page, "Fit the paths").click()
    scenario = linked(page)
    (left, right), (bottom, top) = scenario["view"]
    assert left < scenario["start"][0] < right
    assert max(right - left, top - bottom) < widest
