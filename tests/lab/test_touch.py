"""On a phone, scrolling only scrolls, and all that matters can be seen."""

import pytest
from playwright.sync_api import expect

from ravine.rules.text import of_built_in
from tests.lab.driving import box, button, linked, run_question, settled, slider, swipe

pytestmark = [pytest.mark.phone, pytest.mark.late]


def spans(view):
    return [high - low for low, high in view]


@pytest.mark.parametrize(
    ("lesson", "surfaces"),
    [
        ("overshoot", [".picture", ".start-handle", "input[type=range]", ".chart", ".cells"]),
        ("local-minima", ["[aria-label='Map of basins']"]),
        ("saddle&surface=true", [".picture"]),
    ],
)
def test_a_swipe_scrolls_and_changes_nothing(visit, lesson, surfaces):
    page = visit(f"lesson={lesson}")
    before = linked(page)
    page.locator(".picture").tap(position={"x": 300, "y": 30})
    for selector in surfaces:
        surface = page.locator(selector).first
        surface.evaluate("element => element.scrollIntoView({block: 'center'})")
        top = page.evaluate("scrollY")
        swipe(surface, (-25, -110))
        assert page.evaluate("scrollY") > top + 50, selector
        assert linked(page) == before, selector


def test_a_finger_still_does_what_it_means_to(visit):
    page = visit("lesson=overshoot")
    slider(page, "Step size").tap()
    assert linked(page)["lr"] == pytest.approx(0.25, abs=0.01)
    swipe(slider(page, "Step size"), (-50, 4))
    assert 0.02 < linked(page)["lr"] < 0.12
    swipe(page.locator(".chart").first, (-70, 5))
    assert 5 < linked(page)["updates"] < 20
    page.locator("[data-map=nesterov] .cells").tap()
    before = linked(page)
    assert before["momentum"] == pytest.approx(0.5, abs=0.02)

    swipe(page.locator(".picture"), (0, 40), spread=2)
    view = linked(page)["view"]
    assert spans(view) == pytest.approx([span / 2 for span in spans(before["view"])], rel=0.02)
    assert sum(view[1]) > sum(before["view"][1]) + 0.3

    button(page, "Reset the view").tap()
    settled(page)
    page.locator(".start-handle").tap()
    swipe(page.locator(".start-handle"), (0, -60))
    x, y = linked(page)["start"]
    assert x == -5
    assert y > -1.8


def test_the_answer_is_seen_with_the_picture_and_the_focus_stays(visit):
    page = visit()
    expect(page.locator("nav [aria-current]")).to_be_in_viewport(ratio=0.99)
    run_question(page)
    expect(button(page, "Run it again")).to_be_focused()
    settled(page)
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    expect(page.locator(".picture")).to_be_in_viewport(ratio=1)

    expect(button(page, "Run it again")).to_be_in_viewport()


def test_typing_a_long_rule_moves_nothing_and_keeps_the_pictures_frame(visit):
    page = visit("lesson=write")
    expect(page.locator(".wordmark > span")).not_to_be_in_viewport()
    editor, parts = page.get_by_role("textbox", name="Your rule"), page.locator(".room, .exercises")
    editor.wait_for()
    places = "parts => parts.map((part) => part.getBoundingClientRect().top + scrollY)"
    before = parts.evaluate_all(places)
    editor.fill(of_built_in("adam"))
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator(".result .wrong")).to_be_visible()
    for part in (".as-read", ".player"):
        expect(page.locator(part)).to_be_visible()
    assert parts.evaluate_all(places) == before


OVERLAPS = """(picture) => {
  const boxes = (selector) =>
    [...picture.querySelectorAll(selector)].map((mark) => mark.getBoundingClientRect());
  return boxes(".lane-name").flatMap((a) => boxes(".arrow, .ball, .ghost, .label").filter((b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1)).length;
}"""
CUT = """(tables) => tables.filter((table) => table.getBoundingClientRect().right >
  table.parentElement.getBoundingClientRect().right + 1).length"""


def test_no_name_is_covered_and_no_number_is_cut(visit):
    page = visit("momentum=0.9")
    for _ in range(7):
        slider(page, "Updates").press("ArrowRight")
        assert page.locator(".picture").evaluate(OVERLAPS) == 0
    for fragment in ("lr=0.9&updates=60", "objective=ravine&steps=400&torch=true"):
        visit(fragment)
        expect(box(page, "Updates")).not_to_have_value("0")
        for width in (1360, 390, 320):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_timeout(100)
            assert "e−" in page.locator(".steps").first.inner_text()
            assert page.locator(".steps").evaluate_all(CUT) == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width
