"""The lessons and the explorer, in real Chromium against the real server."""

import re
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.lab.driving import (
    box,
    button,
    drag,
    go_to,
    linked,
    position,
    run_question,
    running_lab,
    settled,
    slider,
)


def trail(page, method="heavy-ball"):
    return page.locator(f".picture [data-path={method}] .trail").get_attribute("d")


def test_the_first_lesson(visit):
    page = visit()
    expect(page.get_by_role("slider")).to_have_count(4)
    for name, value in {"Curvature": 1, "Step size": 0.25, "Momentum": 0.5, "Updates": 0}.items():
        expect(slider(page, name)).to_have_value(str(value))
        expect(box(page, name)).to_have_value(str(value))

    for ball, nesterov in [("2", "2"), ("1.5", "1.5"), ("0.875", "0.9375")]:
        if ball != "2":
            slider(page, "Updates").press("ArrowRight")
        expect(position(page, "heavy-ball")).to_have_text(ball)
        expect(position(page, "nesterov")).to_have_text(nesterov)

    picture = page.locator(".picture")
    expect(picture).to_contain_text("slope 1.25 at the lookahead 1.25")
    for mark in (".ghost", ".tangent", ".arrow.momentum", ".arrow.gradient"):
        expect(picture.locator(mark)).to_have_count(2)
    working = page.locator(".working[data-method=nesterov]")
    expect(working).to_contain_text("0.5 × (−0.5) − 0.25 × 1.25 = −0.5625")
    expect(page.locator(".story")).to_contain_text("Nesterov looks 0.25 ahead")
    row = page.locator(".steps tr[aria-current=true] td")
    expect(row).to_have_text(["−0.625", "0.875", "−0.5625", "0.9375", "0.65625"])

    page.get_by_role("switch", name="What PyTorch stores").check()
    expect(row).to_have_text(["2.5", "0.875", "2.25", "0.65625"])
    expect(working).to_contain_text("1.25 − 0.25 × (1.25 + 0.5 × 2.25) = 0.65625")


def test_a_point_out_of_view_is_marked_and_keeps_its_true_number(visit):
    page = visit("updates=2")
    box(page, "Step size").fill("10")
    expect(position(page, "heavy-ball")).to_have_text("152")
    expect(page.locator(".picture")).to_contain_text("Nesterov 252")
    expect(page.locator(".picture .out-of-view")).to_have_count(4)
    box(page, "Updates").fill("400")
    expect(page.locator(".legend .outcome")).to_have_text(["diverged", "diverged"])


def test_a_box_reads_numbers_as_people_type_them(visit):
    page = visit("updates=1")
    for typed, reached in [("1/2", "1"), ("0,75", "0.5"), (" 1e-1 ", "1.8")]:
        box(page, "Step size").fill(typed)
        expect(position(page, "nesterov")).to_have_text(reached)
    for typed, message in [("−1", "The least is 0"), ("1,000", "Type a number")]:
        box(page, "Step size").fill(typed)
        expect(page.locator(".complaint")).to_contain_text(message)
        expect(position(page, "nesterov")).to_have_text("1.8")


def test_a_long_value_keeps_its_exponent_in_sight(visit):
    step_size = box(visit("lr=1.234567890123e-7"), "Step size")
    expect(step_size).to_have_value("≈1.23e−7")
    step_size.focus()
    expect(step_size).to_have_value("1.234567890123e-7")


def test_play_pause_and_an_experiment(visit):
    page = visit("lesson=ravine")
    button(page, "Play").click()
    expect(box(page, "Updates")).not_to_have_value("30")
    button(page, "Pause").click()
    paused = int(box(page, "Updates").input_value())
    button(page, "Step forward").click()
    expect(box(page, "Updates")).to_have_value(str(paused + 1))

    page.emulate_media(reduced_motion="reduce")
    run_question(page)
    expect(page.locator(".answer").first).to_contain_text("it diverges")
    expect(page.locator(".legend [data-method=gd] .outcome")).to_have_text("diverged")


def test_dragging_the_start_panning_and_rotating(visit):
    page = visit("lesson=saddle")
    handle = page.locator(".start-handle")
    before, path = handle.bounding_box(), trail(page)
    drag(page, handle, (-60, 40))
    settled(page)
    moved = handle.bounding_box()
    assert (moved["x"], moved["y"]) == pytest.approx((before["x"] - 60, before["y"] + 40), abs=1)
    assert trail(page) != path

    drag(page, page.locator(".picture"), (-30, 0))
    settled(page)
    assert handle.bounding_box()["x"] == pytest.approx(moved["x"] - 30, abs=1)

    button(page, "3D").click()
    expect(page.locator(".picture")).to_contain_text("on a log scale")
    canvas = page.locator(".picture canvas")
    path, surface = trail(page), canvas.evaluate("canvas => canvas.toDataURL()")
    drag(page, page.locator(".picture"), (80, 0))
    assert trail(page) != path
    assert canvas.evaluate("canvas => canvas.toDataURL()") != surface


def test_the_maps_set_the_sliders(visit):
    page = visit("lesson=overshoot")
    cells = page.locator("[data-map=nesterov] .cells")
    size = cells.bounding_box()
    cells.click(position={"x": size["width"] * 0.5, "y": size["height"] * 0.5})
    assert linked(page)["momentum"] == pytest.approx(0.495, abs=0.01)
    assert linked(page)["lr"] == pytest.approx(0.047, rel=0.1)

    page.mouse.move(0, 0)
    best = page.locator("[data-map=nesterov] h3").inner_text().split("best: ")[1].rsplit(",", 1)[0]
    button(page, "Give each method its best setting").click()
    expect(page.locator(".legend [data-method=nesterov]")).to_contain_text(best)


def test_a_typed_formula_and_a_half_typed_one(visit):
    page = visit("lesson=explore&objective=ravine")
    page.route("**/api/*maps", lambda route: route.fulfill(json={"error": "Not needed here."}))
    formula = page.get_by_role("textbox", name="Formula")
    formula.fill("x² + a·y²")
    expect(page.locator(".as-read")).to_have_text("f(x, y) = x² + a·y², with a = 1")
    box(page, "a").fill("3")
    expect(page.locator(".as-read")).to_contain_text("a = 3")
    settled(page)

    path = trail(page)
    formula.fill("x² + a·y² + sine(x")
    expect(page.locator(".picker .refusal mark")).to_have_text("sine")
    assert trail(page) == path

    formula.fill("x² + a·y² + z²")
    expect(page.locator(".slice")).to_contain_text("z = 1")
    expect(page.locator(".picker .refusal")).to_have_count(0)
    page.get_by_role("combobox", name="Up").select_option("z")
    expect(page.locator(".slice")).to_contain_text("y = 1")


def test_a_run_that_leaves_the_domain_is_said_so_and_spoils_no_label(visit):
    page = visit(
        "lesson=explore&objective=ln(x)^2&start=3&lr=5&methods=[%22heavy-ball%22,%22adam%22]"
    )
    expect(page.locator(".legend [data-method=heavy-ball] .outcome")).to_have_text("undefined")
    start = page.locator(".picture .label", has_text="start").bounding_box()
    assert start["x"] == pytest.approx(page.locator(".start-handle").bounding_box()["x"], abs=90)


def test_a_late_answer_never_overwrites_a_newer_one(visit):
    page, held = visit("updates=1"), []
    page.route("**/api/runs", lambda route: held.append(route), times=1)
    page.route("**/api/open", lambda route: held.append(route), times=1)
    box(page, "Step size").fill("0.1")
    box(page, "Step size").fill("0.5")
    page.wait_for_timeout(200)
    held.pop().continue_()
    expect(position(page, "nesterov")).to_have_text("1")

    go_to(page, "Saddle")
    go_to(page, "Ravine")
    expect(page.get_by_role("heading", level=1)).to_have_text("Down a ravine")
    with page.expect_response("**/api/open"):
        held.pop().continue_()
    page.wait_for_timeout(200)
    expect(page.get_by_role("heading", level=1)).to_have_text("Down a ravine")


def test_a_method_with_no_best_setting_keeps_its_own_and_the_page_says_why(visit):
    # Every step size that is tried throws Lion past a minimum so near.
    page = visit('lesson=overshoot&start=[1e-9,1e-9]&steps=21&methods=["gd","lion"]')
    button(page, "Give each method its best setting").click()
    said = page.get_by_role("status").filter(has_text="keeps its setting")
    expect(said).to_contain_text("Lion keeps its setting. No setting")
    expect(said).not_to_contain_text("Plain descent")
    assert list(linked(page)["own"]) == ["gd"]
    box(page, "Momentum").fill("0.5")
    expect(said).to_have_count(0)


def test_a_late_best_setting_is_not_given_to_another_lesson(visit):
    page, held = visit("lesson=overshoot"), []
    page.route("**/api/best", lambda route: held.append(route))
    button(page, "Give each method its best setting").click()
    go_to(page, "Saddle")
    expect(page.get_by_role("heading", level=1)).to_have_text("Leaving a saddle")
    with page.expect_response("**/api/best"):
        held.pop().continue_()
    page.wait_for_timeout(300)
    settled(page)
    expect(page.locator(".legend li")).to_have_count(2)
    expect(page.locator(".legend")).not_to_contain_text("η")


def test_diverging_runs_are_marked_in_3d_and_leave_room_for_the_others(visit):
    page = visit("lesson=saddle&methods=[%22gd%22,%22nesterov%22]&lr=0.9&surface=true")
    expect(page.locator(".legend .outcome")).to_have_text(["diverged"])
    expect(page.locator(".picture .out-of-view")).to_have_count(1)
    chart = page.get_by_role("img", name="Position in y by update")
    assert chart.locator(".series").first.bounding_box()["height"] > 15


def test_a_curve_that_starts_tiny_is_drawn_whole(visit):
    page = visit("lesson=saddle&start=[1.5,1e-5]&updates=200")
    chart = page.get_by_role("img", name="Position in y by update")
    expect(chart.locator("circle.ball")).to_have_count(2)


def test_a_lost_server_is_said_so_and_the_page_recovers(page):
    with running_lab("--port", "0") as address:
        page.goto(f"{address}#updates=1")
        settled(page)
    box(page, "Step size").fill("0.5")
    expect(page.get_by_role("alert")).to_contain_text("server is not answering")
    with running_lab("--port", str(urlsplit(address).port)):
        expect(position(page, "nesterov")).to_have_text("1")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_text_from_a_link_stays_text(visit):
    markup = "<img src=x onerror=document.title='ran'>"
    for field in ("lesson", "objective", quote(markup)):
        page = visit(f"{field}={quote(markup)}")
        expect(page.get_by_role("alert")).to_contain_text("could not be opened")
        expect(page.locator("img")).to_have_count(0)
        expect(position(page, "nesterov")).to_have_text("2")


def test_coarse_maps_show_while_the_whole_ones_are_computed(page, address):
    held = []
    page.route("**/api/maps", lambda route: held.append(route))
    with page.expect_request("**/api/maps"):
        page.goto(f"{address}#lesson=overshoot")
    shown = page.locator("[data-map=nesterov]")
    expect(shown.locator(".cells")).to_be_attached()
    expect(page.locator(".panel[aria-busy=true]", has=shown)).to_have_count(1)
    held[0].continue_()
    expect(shown).to_contain_text("best:")

    # The pointer rests on a cell that the next coarse map does not have.
    corner = shown.locator(".cells").bounding_box()
    pointer = {"clientX": corner["x"] + 5, "clientY": corner["y"] + 5}
    shown.locator(".cells").dispatch_event("mousemove", pointer)
    expect(shown).not_to_contain_text("best:")
    fine = shown.locator("h3").text_content()
    box(page, "Updates").fill("900")
    box(page, "Updates").press("Enter")
    expect(shown.locator("h3")).not_to_have_text(fine)
    expect(shown.locator("h3")).to_contain_text(re.compile(r"η [\d.e−]+, μ 0\.9"))


def test_the_unrolled_velocity_waits_for_the_weights_of_a_longer_run(page, visit):
    visit("lesson=ball")
    held = []
    page.route("**/api/memory", lambda route: held.append(route))
    with page.expect_response("**/api/steps"):
        box(page, "Updates").fill("900")
        box(page, "Updates").press("Enter")
    expect(page.locator(".unrolled sub").first).not_to_have_text("3")
    page.unroute("**/api/memory")
    expect(page.locator(".unrolled sub").first).to_have_text("900")
