"""A student does exercises in the page, and hands them in. test_site.py does so on a site."""

import json

import pytest
from playwright.sync_api import expect

import ravine
from tests.lab.driving import (
    LAPTOP,
    box,
    button,
    hand_in,
    link_of,
    run_question,
    running_lab,
    settled,
)
from tests.lab.test_accessibility import SERIOUS, axe  # noqa: F401
from tests.lab.test_one_screen import PHONE, SMALL_LAPTOP, cut_off

COURSE = """
version = 2
course = "Week 1: <b>momentum</b>"

[bowl]
title = "A bowl"
text = "Write a rule."
claim = "Plain descent halves x."
scenario = { objective = "x^2/2", start = [2], methods = ["gd"], lr = 0.5, momentum = 0.5 }
sliders = [{ label = "Step size", setting = "lr", range = [0, 2], step = 0.01 }]

[[bowl.exercises]]
ask = "Turn this into Nesterov's method."
same_as = "nesterov"

[[bowl.exercises]]
ask = "Get the loss to stay below 1e-6 within 5 updates."
goal = { below = 1e-6, within = 5 }

[[bowl.exercises]]
ask = "What is the largest stable step?"
number = 2

[[bowl.exercises]]
ask = "And with twice the curvature?"
number = 1
secret = true

[why]
title = "Why"
text = "Think."
scenario = { objective = "x^2", start = [1], methods = ["gd"] }
experiments = { ask = "Will it arrive?", choices = ["Yes", "No"], right = "Yes", answer = "Yes." }
exercises = [{ ask = "Say why." }]

[net]
title = "A network"
text = "Train it."
scenario = { network = { data = "moons", hidden = [4] }, methods = ["gd"], lr = 0.01, steps = 20 }
exercises = [{ ask = "Get below 0.4.", goal = { below = 0.4, within = 20 } }]
"""
HEAVY_BALL = """def mine(x, gradient, state, lr, momentum):
    state.v = momentum * state.v - lr * gradient(x)
    return x + state.v
"""
NESTEROV = HEAVY_BALL.replace("gradient(x)", "gradient(x + momentum * state.v)")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    (path := tmp_path_factory.mktemp("course") / "course.toml").write_text(COURSE)
    return path


@pytest.fixture(scope="module")
def address(course):
    with running_lab("--port", "0", "--lessons", course) as address:
        yield address


def turn_to(page, number):
    page.locator(".exercises .numbers button").nth(number - 1).click()


def rule(page):
    return page.get_by_role("textbox", name="Your rule")


def answer(page):
    return page.get_by_role("textbox", name="Your answer")


def verdict(page):
    return page.locator(".result [role=status] p")


def test_a_student_does_each_kind_of_exercise(page, visit, axe):  # noqa: F811
    page.set_viewport_size(SMALL_LAPTOP)
    visit("lesson=bowl")
    page.evaluate(axe)
    rule(page).fill(HEAVY_BALL)
    expect(verdict(page)).to_contain_text("update 2")
    expect(page.locator(".picture [data-path=mine]").first).to_be_attached()
    assert cut_off(page, ".exercises, .picture, .slider") == []
    # The answer is no change to the lesson: its claim holds, and its link gives nothing away.
    expect(page.locator(".claim")).to_contain_text("With these settings")
    assert link_of(page) == {"lesson": "bowl"}
    expect(page.get_by_label("Edit a copy")).to_have_count(0)
    button(page, "Take away").click()
    expect(page.get_by_role("combobox", name="Method").locator("option")).to_have_count(1)
    page.keyboard.press("Escape")

    rule(page).fill(HEAVY_BALL.replace("x + state.v", "x + speed"))
    expect(page.locator(".editor .mistake")).to_contain_text("Line 3")
    expect(verdict(page)).to_have_count(0)
    expect(page.locator(".picture [data-path=mine]").first).to_be_attached()
    assert page.evaluate(SERIOUS) == []
    page.reload()
    expect(rule(page)).to_contain_text("x + speed")
    rule(page).fill(NESTEROV.replace("mine", "nesterov"))
    expect(verdict(page)).to_have_class("right")
    expect(page.locator(".legend")).to_contain_text("own nesterov")
    expect(page.locator(".editor .mistake")).to_be_empty()
    button(page, "Start again").click()
    expect(rule(page)).not_to_contain_text("state.v")
    page.get_by_role("button", name="Undo: bring my answer back").click()
    expect(verdict(page)).to_have_class("right")

    # A step of 1 lands on the minimum, and one of 0.1 leaves 0.9^5 of the way.
    button(page, "Next exercise").click()
    expect(verdict(page)).to_contain_text("The goal is 5.")
    expect(verdict(page)).to_have_class("neutral")
    box(page, "Step size").fill("1")
    expect(verdict(page)).to_have_class("right")
    expect(page.locator("[data-path=mine]")).to_have_count(0)
    box(page, "Step size").fill("0.1")
    expect(verdict(page)).to_have_class("wrong")
    page.reload()
    expect(page.locator(".kept")).to_contain_text("meets the goal: Step size 1.")
    button(page, "Show it").click()
    expect(verdict(page)).to_have_class("right")
    box(page, "Step size").fill("0.1")
    button(page, "write a rule").click()
    expect(verdict(page)).to_have_class("wrong")
    rule(page).fill(HEAVY_BALL.replace("x + state.v", "x - gradient(x)"))
    expect(verdict(page)).to_have_class("right")
    expect(page.locator(".picture [data-path=mine]").first).to_be_attached()
    button(page, "Start again").click()
    expect(page.locator("[data-path=mine]")).to_have_count(0)
    page.get_by_role("button", name="Undo: bring my answer back").click()
    expect(verdict(page)).to_have_class("right")

    turn_to(page, 3)
    answer(page).fill("2")
    expect(verdict(page)).to_have_class("right")
    held = []
    page.route("**/api/check", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/check"):
        answer(page).fill("20")
    assert verdict(page).count() == 0
    held[0].continue_()
    expect(verdict(page)).to_have_class("wrong")
    turn_to(page, 4)
    answer(page).fill("7")
    expect(verdict(page)).to_have_text("Your answer is saved.")
    expect(page.locator("[aria-current=page] .tick")).to_have_count(0)
    turn_to(page, 3)
    answer(page).fill("4/2")
    expect(page.locator("[aria-current=page] .tick")).to_have_count(1)

    button(page, "A network").click()
    box(page, "Plain descent's step").fill("1")
    expect(verdict(page)).to_have_class("right")
    page.get_by_role("button", name="A bowl").click()

    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    turn_to(page, 1)
    rule(page).click()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(PHONE | {"height": 420})  # What a keyboard leaves.
    page.locator(".cm-content").evaluate("editor => editor.scrollIntoView({ block: 'end' })")
    picture, editor = page.locator(".room").bounding_box(), rule(page).bounding_box()
    assert -2 < picture["y"] < editor["y"] - 186
    page.set_viewport_size(PHONE)
    page.evaluate(axe)
    assert page.evaluate(SERIOUS) == []
    button(page, "Hand in").click()
    expect(page.get_by_role("dialog")).to_contain_text("Not answered yet: 1 of 6 exercises.")
    assert page.evaluate(SERIOUS) == []


def test_work_goes_between_tabs_and_devices_and_is_never_lost_unasked(
    page, visit, browser, address, tmp_path
):
    visit("lesson=why")
    tab = page.context.new_page()
    tab.goto(f"{address}#lesson=bowl")
    turn_to(tab, 3)
    run_question(page, prediction="No")
    button(page, "Reset").click()
    run_question(page, prediction="Yes")
    answer(tab).fill("2")
    button(page, "Next question").click()
    answer(page).fill(MARKUP)
    tab.close()
    page.get_by_label("Edit a copy").select_option("gd")
    rule(page).fill(HEAVY_BALL)
    expect(page.locator(".legend [data-method=mine]")).to_be_visible()
    button(page, "Contents").click()
    button(page, "Start afresh").click()
    page.keyboard.press("Escape")

    file = hand_in(page, " ../Student 1 ", tmp_path)
    assert file.name == "Week-1-b-momentum-b_Student-1.json"
    work = json.loads(file.read_text("utf-8"))
    assert [one["answer"]["text"] for one in work["answers"]] == ["2", MARKUP]
    assert [one["choice"] for one in work["predictions"]] == ["No"]
    assert work["rules"] == [{"lesson": "why", "text": HEAVY_BALL}]

    button(page, "Clear my work").click()
    with page.expect_navigation(url=address), page.expect_event("load"):
        button(page, "Erase it").click()
    left = page.evaluate("JSON.stringify([localStorage, sessionStorage, location.hash])")
    assert not [trace for trace in ("Student", "onerror", "mine") if trace in left]

    # Another device, which has an answer of its own and will store nothing.
    with browser.new_context(**LAPTOP) as device:
        device.add_init_script("Storage.prototype.setItem = () => { throw new Error('Full') }")
        other = device.new_page()
        other.goto(f"{address}#lesson=bowl")
        turn_to(other, 3)
        answer(other).fill("3")
        expect(other.get_by_role("alert")).to_contain_text("not storing your work")
        button(other, "Hand in").click()
        dialog, rows = other.get_by_role("dialog"), other.locator(".checklist .standing")

        def open_file(text):
            given = {"name": "work.json", "mimeType": "", "buffer": text.encode()}
            dialog.locator("[type=file]").set_input_files(given)

        open_file(json.dumps(work)[:-20])
        expect(dialog).to_contain_text("That file was not opened. It is damaged")
        open_file(json.dumps(work | {"course": MARKUP}))
        expect(dialog).to_contain_text(MARKUP)
        open_file(json.dumps(work))
        button(dialog, "Keep these, and add what is missing").click()
        expect(rows.nth(4)).to_have_text("saved")
        expect(rows.nth(2)).to_have_text("not right yet")
        button(dialog, "Undo").click()
        expect(rows.nth(4)).to_have_text("not answered")
        open_file(json.dumps(work))
        button(dialog, "Replace these with the file's").click()
        expect(rows.nth(2)).to_have_text("right")
        expect(dialog.get_by_label("Your name")).to_have_value("../Student 1")


def test_a_replay_shows_the_exercises_and_takes_no_answer(page, course, tmp_path):
    ravine.Lab(lesson=course).save(tmp_path / "replay.html")
    page.goto((tmp_path / "replay.html").as_uri())
    settled(page)
    expect(page.locator(".exercises pre")).to_contain_text("def mine")
    turn_to(page, 3)
    expect(page.locator(".exercises")).to_contain_text("largest stable step?A saved replay cannot")
    expect(button(page, "Hand in")).to_have_count(0)
