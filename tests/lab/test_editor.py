"""Writing a rule in the page. The site and the notebook have theirs with their other tests."""

import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.lab.driving import box, button, go_to, link_of, position, settled, slider

# On x² from 1, one update of this goes to 1 − 0.1 × 2 × pull.
MINE = """def mine(x, gradient, state, step, lr, pull=1.5):
    return x - lr * pull * gradient(x)
"""
LATE = MINE.replace("    return", "    while step == 57:\n        pass\n    return")


def link(*rules):
    fields = {"rules": rules, "methods": ["gd", "mine"][: 1 + len(rules)], "lr": 0.1, "start": [1]}
    as_json = {name: json.dumps(value) for name, value in fields.items()}
    return urlencode({"objective": "x^2", "steps": 60, "updates": 1, **as_json})


def editor(page):
    return page.get_by_role("textbox", name="Your rule", exact=True)


@pytest.fixture(autouse=True)
def no_maps(page):
    page.route("**/api/*maps", lambda route: route.fulfill(json={"error": "Not needed here."}))


@pytest.mark.late
def test_the_path_follows_the_typing_and_nothing_typed_is_lost(page, visit):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(link())
    assert not any("editor.js" in address for address in asked)
    button(page, "Write a rule").click()
    expect(editor(page)).to_be_focused()
    editor(page).fill(MINE)
    expect(position(page, "mine")).to_have_text("0.7")
    box(page, "Its pull").fill("2")
    expect(position(page, "mine")).to_have_text("0.6")

    # Renamed key by key, faster than the answers come.
    editor(page).press("ControlOrMeta+Home")
    for _ in "def mine":
        page.keyboard.press("ArrowRight")
    page.keyboard.type("ral", delay=120)
    expect(position(page, "mineral")).to_have_text("0.6")
    assert link_of(page)["rules"] == [MINE.replace("mine", "mineral")]

    def is_marked():
        expect(page.locator(".mistake")).to_contain_text("Line 2: This loop does not end")
        expect(page.locator(".cm-lintRange-error").first).to_contain_text("while")
        expect(editor(page)).to_contain_text("step == 57")

    editor(page).fill(LATE)
    is_marked()
    expect(position(page, "mineral")).to_have_text("0.6")
    page.reload()
    is_marked()
    go_to(page, "Lookahead")
    expect(editor(page)).to_have_count(0)
    button(page, "Explore").click()
    page.get_by_label("Built-in loss").select_option("beale")
    expect(page.locator(".legend [data-method=mineral]")).to_contain_text("at (")
    is_marked()
    button(page, "Go back to it").click()
    expect(editor(page)).to_contain_text("mineral")
    expect(page.locator(".mistake")).to_be_empty()


def test_a_link_or_a_panel_shows_its_rules_mistake_and_a_replay_its_text(page, visit, tmp_path):
    for broken in (MINE.replace("x -", "x - import"), LATE):
        visit(link(broken))
        expect(page.locator(".mistake")).to_contain_text("Line 2")
        expect(position(page, "gd")).to_have_text("0.8")
    page.unroute("**/api/*maps")
    editor(page).fill(LATE.replace("step == 57", "lr > 0.5"))
    expect(position(page, "mine")).to_have_text("0.7")
    expect(page.locator(".mistake")).to_contain_text("A panel found this")

    rounds = "    for _ in range(pull - 1):\n        x = x / 2\n    return"
    editor(page).fill(MINE.replace("1.5", "1").replace("    return", rounds))
    expect(position(page, "mine")).to_have_text("0.8")
    slider(page, "Its pull").press("ArrowRight")
    expect(position(page, "mine")).to_have_text("0.3")
    editor(page).fill(f"# </script>\n{MINE}")
    expect(page.locator(".mistake")).to_be_empty()
    settled(page)
    button(page, "Take away").click()
    with page.expect_download() as started:
        page.get_by_role("button", name="Replay (HTML)").click()
    started.value.save_as(tmp_path / "replay.html")
    page.goto((tmp_path / "replay.html").as_uri())
    expect(page.locator(".writing pre")).to_have_text(f"# </script>\n{MINE}")
    expect(position(page, "mine")).to_have_text("0.7")
    expect(button(page, "Write a rule")).to_have_count(0)


def test_a_copy_opens_beside_a_lessons_picture_and_is_no_trap(page, visit):
    visit("lesson=lookahead&updates=2")
    page.get_by_label("Edit a copy").select_option("nesterov")
    expect(position(page, "my_nesterov")).to_have_text("0.9375")
    for width in (1000, 1366):
        page.set_viewport_size({"width": width, "height": 768})
        for part in (editor(page), page.locator(".picture")):
            expect(part).to_be_in_viewport(ratio=0.99)

    def first_line():
        return page.locator(".cm-line").first.text_content()

    button(page, "Close the editor").press("Tab")
    expect(editor(page)).to_be_focused()
    page.keyboard.press("Tab")
    expect(button(page, "Unindent")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    for key in ("Home", "Tab", "Escape", "Tab"):
        page.keyboard.press(key)
    assert first_line().startswith("    def")
    page.keyboard.press("Enter")  # On Unindent.
    assert first_line().startswith("def")
    button(page, "Delete").click()
    expect(position(page, "my_nesterov")).to_have_count(0)


@pytest.mark.phone
def test_a_phone_shows_the_editor_under_the_picture(page, visit):
    visit("lesson=ravine")
    button(page, "Write a rule").tap()
    expect(editor(page)).to_be_focused()
    expect(editor(page)).to_have_css("font-size", "16px")
    for part in (page.locator(".cm-line").first, page.locator(".picture")):
        expect(part).to_be_in_viewport(ratio=0.5)
    button(page, "Indent").tap()
    assert page.locator(".cm-line").first.text_content().startswith("    def")
    expect(editor(page)).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    editor(page).fill("def mine(:" + "\n" * 30)
    expect(page.locator(".mistake")).to_contain_text("Line 1")
    page.locator(".editor").evaluate("it => scrollBy(0, it.getBoundingClientRect().top - 600)")
    expect(page.locator(".mistake")).to_be_in_viewport(ratio=0.9)
