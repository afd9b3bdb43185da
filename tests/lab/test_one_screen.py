"""Nothing on a screen moves while a learner works. test_lessons.py sees that each lesson fits."""

import pytest
from playwright.sync_api import expect

from tests.lab.driving import box, button, run_question, settled, slider

SMALL_LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}
# Of the parts that these selectors name, those that the window or a scrolling box cuts off.
CUT_OFF = """(lab, selectors) => [...lab.querySelectorAll(selectors)].filter((part) => {
  const { top, bottom, left, right } = part.getBoundingClientRect();
  const foot = part.closest(".foot")?.getBoundingClientRect();
  const lowest = Math.min(innerHeight, foot?.bottom ?? Infinity);
  return top < 0 || left < 0 || bottom > lowest + 1 || right > innerWidth + 1;
}).map((part) => part.className)"""
PLACES = """(lab, selectors) => [...lab.querySelectorAll(selectors)].map((part) => {
  const { x, y, width } = part.getBoundingClientRect();
  return [x, y + scrollY, width].map(Math.round);
})"""


def cut_off(page, selectors):
    return page.locator(".lab").evaluate(CUT_OFF, selectors)


def places(page, selectors):
    return page.locator(".lab").evaluate(PLACES, selectors)


@pytest.mark.parametrize("size", [SMALL_LAPTOP, PHONE], ids=["laptop", "phone"])
def test_an_alarm_moves_nothing(page, visit, size):
    page.set_viewport_size(size)
    visit("lesson=overshoot")
    parts = ".picture, .slider, .experiments, .panel, .cells"
    before = places(page, parts)
    box(page, "Step size").fill("2")
    expect(page.locator(".alarms p")).to_have_count(3)
    settled(page)
    assert places(page, parts) == before


def test_the_step_table_keeps_its_columns_as_the_numbers_grow(page, visit):
    page.set_viewport_size(SMALL_LAPTOP)
    visit("lr=0.9&steps=60")
    before = places(page, ".steps th[scope=col]")
    slider(page, "Updates").press("End")
    expect(page.locator(".steps").first).to_contain_text("e−")
    assert places(page, ".steps th[scope=col]") == before


def test_a_claim_and_an_answer_say_when_the_settings_have_left_them(visit):
    page = visit("updates=2&torch=true")
    claim, answer = page.locator(".claim"), page.locator(".answer")
    expect(claim).to_contain_text("With these settings")
    run_question(page, 1, "Only heavy ball converges")
    expect(answer).to_contain_text("As you predicted")
    expect(claim).to_contain_text("Not at the settings on screen")

    box(page, "Step size").fill("5e-5")
    expect(answer).to_contain_text("Not at the settings on screen")
    box(page, "Step size").fill("1.6")
    expect(answer).to_contain_text("As you predicted")

    button(page, "Restore").click()
    expect(claim).to_contain_text("With these settings")
    expect(answer).to_contain_text("Not at the settings on screen")


def test_a_refused_panel_recovers_when_updates_come_back_down(visit):
    page = visit("lesson=noise")
    page.route("**/api/seeds", lambda route: route.fulfill(json={"error": "Too many."}), times=1)
    box(page, "Updates").fill("6000")
    expect(page.locator(".panel .refusal")).to_have_text("Too many.")
    box(page, "Updates").blur()
    box(page, "Updates").fill("100")
    expect(slider(page, "Updates")).to_have_attribute("max", "300")
    expect(page.locator(".seed")).to_have_count(100)
    assert page.get_by_role("img", name="A dot for each seed").bounding_box()["width"] > 300
