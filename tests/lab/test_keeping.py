"""What the user typed or set is never overwritten, though every answer comes 300 ms late."""

import pytest
from playwright.sync_api import expect

from tests.lab.driving import box, button, go_to, linked, run_question, settled, slider, type_keys

pytestmark = pytest.mark.late


@pytest.fixture
def explore(page, visit):
    """Explore with its fields unfolded, and without the maps, which take seconds to compile."""
    page.route("**/api/*maps", lambda route: route.fulfill(json={"error": "Not needed here."}))

    def explore(fragment):
        visit(f"lesson=explore&{fragment}")
        page.get_by_text("Own settings, start").click()
        return page

    return explore


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def test_a_box_owns_its_text(explore):
    page = explore('objective=rastrigin&steps=500&updates=200&lr=0.0017&methods=["gd","adam"]')
    type_keys(field(page, "Adam's step size"), "0.1")
    type_keys(field(page, "Adam's step size"), "00", at=2)
    type_keys(field(page, "Steps"), "12", at=0)
    before = linked(page)
    assert (before["own"]["adam"]["lr"], before["steps"], before["updates"]) == (0.001, 12500, 200)

    type_keys(field(page, "Steps"), "400")
    type_keys(field(page, "Dimensions"), "35", pause=400)
    settled(page)
    expect(field(page, "Dimensions")).to_be_focused()
    expect(field(page, "Start x1")).to_be_visible()
    assert linked(page) == before | {"steps": 400, "start": (before["start"] * 18)[:35]}


def test_a_refused_value_leaves_no_trace(explore):
    start = ",".join(["1"] * 60)
    page = explore(f'objective=rastrigin&start=[{start}]&steps=50&methods=["gd","adam"]')
    slider(page, "Updates").press("ArrowLeft")
    before = linked(page)
    for name, text, message in [
        ("Momentum, exact value", "1.5", "The most is 1"),
        ("Adam's momentum", "1", "below 1 for Adam"),
        ("Plain descent's step size", "2x", "Type a number"),
        ("Updates, exact value", "30000", "The most is 20000"),
        ("Steps", "19000", "60 coordinates allow at most 16,666 steps"),
        ("Dimensions", "300", "The most is 100"),
    ]:
        type_keys(field(page, name), text, pause=0)
        expect(page.locator(".complaint")).to_contain_text(message)
        assert linked(page) == before, name

    page.get_by_role("checkbox", name="Adam has its own setting").uncheck()
    slider(page, "Momentum").press("End")
    expect(page.get_by_role("alert")).to_contain_text("below 1 for Adam")
    assert linked(page)["momentum"] == before["momentum"]


def test_a_formula_typed_slowly_arrives_whole_and_keeps_what_was_set(explore):
    page = explore("objective=x^2%2Ba*y^2&lr=0.0007&steps=77&start=[-1,2]&view=[[-3,3],[-2,4]]")
    formula, text = field(page, "Formula"), "(1-x)^2 + 100(y-x^2)^2"
    type_keys(formula, text, pause=260)
    expect(page.locator(".as-read")).to_have_text("f(x, y) = (1 − x)² + 100·(y − x²)²")
    expect(formula).to_have_value(text)
    settled(page)
    typed = linked(page)
    assert (typed["lr"], typed["steps"], typed["start"]) == (0.0007, 77, [-1, 2])
    assert typed["view"] == [[-3, 3], [-2, 4]]

    # The answer about the space comes long after Momentum is typed.
    held = []
    page.route("**/api/open", lambda route: held.append(route), times=1)
    type_keys(formula, " ", at=1)
    type_keys(box(page, "Momentum"), "0.35")
    page.wait_for_timeout(400)
    held[0].continue_()
    settled(page)
    expect(box(page, "Momentum")).to_be_focused()
    assert linked(page) == typed | {"objective": f"( {text[1:]}", "momentum": 0.35}

    page.go_back()
    expect(box(page, "Momentum")).not_to_have_value("0.35")
    page.go_forward()
    expect(box(page, "Momentum")).to_have_value("0.35")
    button(page, "Slider for y").click()
    expect(box(page, "y")).to_have_value("2")
    assert [linked(page)[name] for name in ("lr", "momentum", "steps")] == [0.0007, 0.35, 77]


def test_a_tab_keeps_its_state_until_reset_and_the_theme_survives_a_reload(visit):
    page = visit()
    run_question(page)
    type_keys(box(page, "Step size"), "9")  # Before the experiment has opened.
    expect(box(page, "Momentum")).to_have_value("0.9")
    assert linked(page)["lr"] == 9
    for tab, title in [("Saddle", "Leaving a saddle"), ("Lookahead", "Look before you leap")]:
        go_to(page, tab)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(box(page, "Step size")).to_have_value("9")
    expect(page.locator(".answer")).to_have_count(1)

    slider(page, "Step size").press("Home")
    expect(slider(page, "Step size")).to_have_attribute("max", "9")
    button(page, "Reset").click()
    expect(box(page, "Step size")).to_have_value("0.25")
    expect(slider(page, "Step size")).to_have_attribute("max", "3.5")
    expect(page.locator(".answer")).to_have_count(0)

    button(page, "Dark theme").click()
    page.reload()
    expect(page.locator(".lab")).to_have_attribute("data-theme", "dark")


def test_a_file_and_a_formula_just_typed_are_there_on_return(explore):
    page = explore("objective=x^2")
    type_keys(field(page, "Formula"), "L(w,b) = (2w + b - 1)^2 + b^2", pause=0)
    button(page, "Your table").click()
    rows = "".join(f"{i % 5},{i % 7},{i % 5 - i % 7 + i % 3}\n" for i in range(40))
    page.locator("input[type=file]").set_input_files(
        {"name": "flats.csv", "mimeType": "text/csv", "buffer": f"rooms,age,rent\n{rows}".encode()}
    )
    page.get_by_role("combobox", name="Target").select_option("rent")
    expect(page.locator(".as-read")).to_contain_text("rent")

    button(page, "Explore").click()
    expect(page.locator(".as-read")).to_contain_text("f(w, b) =")
    button(page, "Your table").click()
    expect(page.get_by_role("combobox", name="Target")).to_have_value("rent")
    expect(page.locator(".picker")).to_contain_text("flats.csv")


def test_the_best_setting_switches_no_method_on_and_yields_to_a_newer_one(explore):
    page = explore('objective=ravine&steps=30&methods=["heavy-ball"]')
    button(page, "Give each method its best setting").click()
    type_keys(field(page, "Heavy ball's step size"), "0.02")
    expect(page.get_by_text("changed during the search")).to_be_visible()
    assert linked(page)["own"]["heavy-ball"]["lr"] == 0.02

    button(page, "Give each method its best setting").click()
    expect(field(page, "Heavy ball's step size")).not_to_have_value("0.02")
    assert linked(page)["methods"] == ["heavy-ball"]


def test_back_during_playback_goes_back_and_stops(visit):
    page = visit("lesson=ravine&updates=3")
    go_to(page, "Saddle")
    settled(page)
    entries = page.evaluate("history.length")
    button(page, "Play").click()
    expect(box(page, "Updates")).not_to_have_value("100")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Down a ravine")
    assert linked(page) == {"lesson": "ravine", "updates": 3}
    expect(box(page, "Updates")).to_have_value("3")
    expect(button(page, "Play")).to_be_visible()
    assert page.evaluate("history.length") == entries
