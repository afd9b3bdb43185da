"""Every number in every lesson's texts, read off that lesson's page as a learner would read it.

Opening a lesson is costly, so the same visit checks that its page fits and is accessible.
"""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from ravine import theory
from ravine.lab.lessons import LESSONS
from ravine.lab.lessons.prose import plain
from tests.lab.driving import box, button, go_to, linked, run_question, settled, watched_page
from tests.lab.test_accessibility import SERIOUS, axe  # noqa: F401
from tests.lab.test_one_screen import PHONE, SMALL_LAPTOP, cut_off

NUMBER = r"−?\d[\d,]*(?<!,)(?:\.\d+)?(?:e−?\d+)?"
NOT_MEASURED = r"\$[^$]+\$|\(https:\S+\)|1 − μ|3D"
"""Maths is for test_derivations.py."""
SPELT_OUT = r"\b(three times|four|five|six|seven|eight|nine|ten|\w+(?:and|illion)ths?|hundred)\b"
PLAIN, BALL, NESTEROV = "gd", "heavy-ball", "nesterov"
SMALL_PHONE = {"width": 360, "height": 800}
ON_ONE_SCREEN = "header, .picture, .player, .slider, .experiments, .alarms p"


def numbers(text):
    found = re.findall(NUMBER, re.sub(NOT_MEASURED, "", text))
    return [Decimal(number.replace("−", "-").replace(",", "")) for number in found]


class Screen:
    """One lesson's page. Each of its texts has to be accounted for, number by number."""

    def __init__(self, page, lesson):
        self.page, self.lesson, self.question = page, lesson, None
        asked = [text for one in lesson.experiments for text in (one.ask, one.answer)]
        self.unread = {lesson.text, lesson.claim, *asked}
        self.unrun = set(range(len(lesson.experiments)))

    def says(self, text, *shown):
        """The text's numbers are those shown, in order, to the digits that the text gives."""
        expect(self.page.get_by_text(plain(text.nodes)).first).to_be_visible()
        written = numbers(text)
        assert len(written) == len(shown), text
        for number, on_screen in zip(written, shown, strict=True):
            assert abs(number - on_screen) <= Decimal(5).scaleb(number.as_tuple().exponent - 1), (
                text
            )
        self.unread.remove(text)

    def claims(self, *shown):
        self.says(self.lesson.claim, *shown)

    def asks(self, *shown):
        self.says(self.question.ask, *shown)

    def answers(self, *shown):
        self.says(self.question.answer, *shown)

    def run(self, index):
        self.question = self.lesson.experiments[index]
        self.unrun.discard(index)
        self.page.evaluate("scrollTo(0, 0)")
        run_question(self.page, index)
        expect(self.page.get_by_text(plain(self.question.answer.nodes))).to_be_visible()
        settled(self.page)
        assert cut_off(self.page, ON_ONE_SCREEN) == []
        assert self.page.evaluate("scrollY") == 0

    def go(self, update):
        box(self.page, "Updates").fill(str(update))
        box(self.page, "Updates").blur()
        settled(self.page)
        return self.slider("Updates")

    def slider(self, name):
        return Decimal(box(self.page, name).input_value())

    def row(self, method):
        return self.page.locator(f".legend [data-method='{method}']").inner_text()

    def legend(self, method, words):
        """The first number after these words in the method's line of the legend."""
        return numbers(re.search(rf"(?:^|\n){words} (.*)", self.row(method))[1])[0]

    def at(self, method):
        return numbers(re.search(r"\nat (.*)", self.row(method))[1])

    def milestone(self, method):
        """The size that it names, and the update."""
        return numbers(self.page.locator(f"[data-method={method}] .milestone").inner_text())

    def rates(self, method):
        return self.panel("Error in each", f"[data-method='{method}']")

    def panel(self, title, selector, **filters):
        panel = self.page.locator(".panel", has=self.page.get_by_role("heading", name=title))
        return numbers(" ".join(panel.locator(selector, **filters).all_text_contents()))


@pytest.fixture(scope="module")
def learner(browser, address, axe):  # noqa: F811
    """One page goes through the course. With reduced motion, "Run it" goes straight to the end."""
    with watched_page(browser, viewport=SMALL_LAPTOP, reduced_motion="reduce") as page:
        page.goto(address)
        settled(page)
        page.evaluate(axe)
        yield page


def resize(page, size, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    # One frame measures the pictures' room, and the next draws them in it.
    page.evaluate(
        "async () => { for (const _ of [1, 2]) await new Promise(requestAnimationFrame) }"
    )


def open_on_each_screen(page, lesson):
    """Opens a lesson on a phone, and leaves it on a laptop. axe examines it on one of the two."""
    is_examined_on_phone = list(LESSONS).index(lesson.name) % 2 == 1
    resize(page, SMALL_PHONE, "dark")
    go_to(page, lesson.tab)
    page.get_by_role("heading", name=lesson.title).wait_for()
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= SMALL_PHONE["width"]
    if is_examined_on_phone:
        assert page.evaluate(SERIOUS) == []

    resize(page, PHONE, "dark")
    assert cut_off(page, "header, .picture, .player") == []
    assert page.locator("header").bounding_box()["height"] < 90

    resize(page, SMALL_LAPTOP, "light")
    assert page.evaluate("document.documentElement.scrollWidth") <= SMALL_LAPTOP["width"]
    assert cut_off(page, f"{ON_ONE_SCREEN}, .claim") == []
    if not is_examined_on_phone:
        settled(page)  # Panels that are off screen take the new theme after a pause.
        assert page.evaluate(SERIOUS) == []
    # No fact lives only in a tooltip: the only ones are the names of buttons that show an icon.
    expect(page.locator(".lab :is([title]:not(button.icon), title)")).to_have_count(0)


@pytest.fixture
def lesson(learner):
    screens = []

    def opened(name):
        open_on_each_screen(learner, LESSONS[name])
        screens.append(Screen(learner, LESSONS[name]))
        return screens[0]

    yield opened
    for screen in screens:
        for index in sorted(screen.unrun):
            screen.run(index)
        assert [text for text in screen.unread if numbers(text)] == []


def test_no_lesson_hides_a_number_in_words():
    for one in LESSONS.values():
        texts = [one.text, one.claim, *(e.ask + e.answer for e in one.experiments)]
        assert not re.search(SPELT_OUT, " ".join(texts))
        assert all(e.choices and not numbers(" ".join(e.choices)) for e in one.experiments)


def test_no_answer_begins_with_a_yes_or_no_that_would_contradict_the_verdict_before_it():
    answers = [e.answer for one in LESSONS.values() for e in one.experiments]
    assert [text for text in answers if re.match(r"\s*(Yes|No|Never|Right|Wrong)[.,:]", text)] == []


def test_descent(lesson):
    s = lesson("descent")
    slope, (first,) = s.panel("Update 1", ".equation b")[0], s.at(PLAIN)
    s.go(2)
    s.claims(s.slider("Start"), slope, s.slider("Step size"), first, *s.at(PLAIN))

    s.run(0)
    s.asks(s.slider("Step size"))
    s.answers(s.slider("Updates"), *s.at(PLAIN))

    assert "stable below" not in s.row(PLAIN)
    s.run(1)
    s.asks(s.slider("Step size"))
    s.answers(s.legend(PLAIN, "stable below η"))
    assert abs(s.at(PLAIN)[0]) > s.slider("Start")


def test_ball(lesson):
    s = lesson("ball")
    # The slopes are the positions: 2, then 2 − 0.02·2, then 1.96 − (0.9·0.04 + 0.02·1.96).
    expect(s.page.locator(".unrolled > *")).to_have_text(
        ["v3", "= −η(μ2g0 + μg1 + g2)", "= −0.02 × (0.81 × 2 + 0.9 × 1.96 + 1.885)", "= −0.1054"]
    )
    assert s.panel("The velocity, unrolled", ".note b") == [Decimal("2.71"), 10]
    start = s.go(0) or s.at(BALL)[0]
    s.claims(s.go(10), start, *s.at(BALL), *s.at(PLAIN))

    s.run(0)
    before, after, farthest = (s.go(update) and s.at(BALL)[0] for update in (22, 24, 23))
    assert farthest < min(before, after)
    s.answers(farthest, s.slider("Updates"))

    s.run(1)
    s.asks(s.slider("Momentum"))
    s.answers(*{*s.at(BALL), *s.at(PLAIN)})


def test_lookahead(lesson):
    s = lesson("lookahead")
    first, (both,) = s.go(1), {*s.at(BALL), *s.at(NESTEROV)}
    second = s.go(2)
    s.says(s.lesson.text, first, second)
    ahead, here = (
        s.panel("Update 2", f"[data-method={method}] .equation", has_text="f′")[0]
        for method in (NESTEROV, BALL)
    )
    s.claims(first, both, second, ahead, *s.at(NESTEROV), here, *s.at(BALL))

    s.run(0)
    s.asks(s.slider("Momentum"), s.slider("Updates"))
    s.answers(*s.at(BALL), *s.at(NESTEROV))

    assert "stable below" not in s.row(NESTEROV)
    s.run(1)
    s.asks(s.slider("Step size"))
    limits = [s.legend(method, "stable below η") for method in (NESTEROV, BALL)]
    s.answers(*s.at(NESTEROV), s.slider("Updates"), *limits)
    assert abs(s.at(BALL)[0]) < 0.01


def test_flat(lesson):
    s = lesson("flat")
    assert s.milestone(BALL)[1] == s.slider("Updates")
    within, first, staying = s.milestone(BALL)
    assert staying > first
    s.claims(within, first, s.slider("Start"), *s.at(PLAIN))

    s.run(0)
    s.asks(s.slider("Momentum"))
    s.answers(s.milestone(BALL)[1], s.slider("Updates"), s.legend(BALL, "loss"))

    s.run(1)
    s.asks(s.slider("Start"))
    s.answers(s.slider("Updates"), *s.at(BALL))


def test_terminal_velocity(lesson):
    s = lesson("terminal-velocity")
    late = [s.legend(BALL, "speed"), s.slider("Updates")]
    top, total = s.panel("Speed", ".level-name")[-1], s.panel("Weight of each", ".note b")[-1]
    usual, early = s.slider("Momentum"), s.go(10)
    s.claims(s.legend(PLAIN, "speed"), s.legend(BALL, "speed"), early, *late, top, total)

    s.run(0)
    s.asks(s.slider("Momentum"), usual)
    s.answers(higher := s.panel("Speed", ".level-name")[-1])
    assert higher == 2 * top

    s.run(1)
    s.asks(s.slider("Momentum"))
    speed, updates = s.legend(BALL, "speed"), s.slider("Updates")
    s.go(updates - 1)
    s.answers(speed - s.legend(BALL, "speed"), speed, updates)


def test_ravine(lesson):
    s = lesson("ravine")
    within, arrival = s.milestone(BALL)
    assert arrival <= s.slider("Updates")
    s.claims(s.slider("Updates"), -s.at(PLAIN)[0], within)

    assert "stable below" not in s.row(PLAIN)
    s.run(0)
    s.asks(s.slider("Step size"))
    s.answers(*(s.legend(method, "stable below η") for method in (PLAIN, BALL)))
    expect(s.page.locator(".alarms p")).to_contain_text(["Plain descent diverges"])

    s.run(1)
    s.asks(s.slider("Step size"))
    s.answers(*s.milestone(PLAIN))
    assert s.milestone(PLAIN)[1] < s.milestone(BALL)[1]


def test_saddle(lesson):
    s = lesson("saddle")
    s.claims(s.slider("Off the ridge"), *s.milestone(BALL), s.milestone(PLAIN)[1])

    s.run(0)
    s.asks(s.slider("Off the ridge"))
    (y,), (loss,) = (
        {*both}
        for both in zip(*((s.at(m)[1], s.legend(m, "loss")) for m in (PLAIN, BALL)), strict=True)
    )
    s.answers(y, loss)

    s.run(1)
    s.answers(s.milestone(BALL)[1], s.milestone(PLAIN)[1])
    sides = set()
    for seed in range(4):
        box(s.page, "Seed").fill(str(seed))
        settled(s.page)
        sides.add(round(s.at(BALL)[1]))
    assert sides == {-1, 1}


def test_local_minima(lesson):
    s = lesson("local-minima")
    s.claims(s.slider("Start"), *s.at(PLAIN), *s.at(NESTEROV), *s.at(BALL))

    s.run(0)
    s.asks(s.slider("Momentum"))
    s.answers(*s.at(BALL))

    s.run(1)
    s.asks(s.slider("Start"), s.slider("Momentum"))
    s.answers(*{s.at(method)[0] for method in (PLAIN, BALL, NESTEROV)})


def test_convexity(lesson):
    s = lesson("convexity")

    def minima_and_shares():
        return s.panel("Where each start", ".key b") + s.panel("Where each start", "h3 small")

    s.claims(s.slider("Ripples"), *minima_and_shares())

    s.run(0)
    s.asks(s.slider("Ripples"))
    assert minima_and_shares() == [1, 100, 100]
    s.answers(minima_and_shares()[1])
    expect(s.page.get_by_text("Convex in view.")).to_be_visible()
    expect(s.page.locator(".above-chord")).to_have_count(0)

    s.run(1)
    s.asks(s.slider("Ripples"))
    assert minima_and_shares() == [1, 100, 100]
    s.answers(*s.panel("The ground under", ".note b"))
    expect(s.page.locator(".above-chord")).to_be_visible()


def test_damping(lesson):
    s = lesson("damping")
    names = ["critically damped", "overdamped", "underdamped"]
    expect(s.page.locator(".label", has_text="damped")).to_have_text(names)
    others = [(s.legend(key, "μ"), *s.rates(key)) for key in ("Too little", "Too much")]
    s.claims(s.slider("Momentum"), *s.rates(BALL), *others[0], *others[1])

    s.run(0)
    s.asks(s.slider("Step size"))
    s.answers(*s.panel("Position and velocity", ".note b"))
    button(s.page, "Set it").click()
    expect(box(s.page, "Momentum")).to_have_value("0.81")

    s.run(1)
    s.asks(s.slider("Step size"))
    s.answers(*s.rates("Too much"))
    assert s.rates("Too much") == [others[1][1]]


def test_condition_number(lesson):
    s = lesson("condition-number")

    def measured():
        return s.panel("Updates needed", ".tally td:nth-child(2)")

    usual, best = [s.slider("Condition number"), *measured()], s.legend(BALL, "η [\\d.]+, μ")
    assert len({*s.rates(BALL)}) == 1 < len({*s.rates(PLAIN)})
    box(s.page, "Condition number").fill("1000")
    expect(s.page.get_by_text("At κ = 1000")).to_be_visible()
    s.claims(*usual, s.slider("Condition number"), *measured())
    # The run lasts until heavy ball has arrived, and the picture holds its swings of 11.6.
    settled(s.page)
    assert s.slider("Updates") > measured()[1]
    assert linked(s.page)["view"][1][1] > 11.7

    s.run(0)
    s.asks(usual[0], best, s.slider("Momentum"))
    s.answers(*{*s.rates(BALL)})

    s.run(1)
    s.answers(measured()[2], measured()[1])


def test_acceleration(lesson):
    s = lesson("acceleration")
    bounds = ["R²/(2ηk)", "4R²/(η(k + 2)²)"]
    expect(s.page.locator(".bounds li")).to_have_text(bounds)
    ticks = s.page.locator(".panel", has_text="Log-log").locator(".axes text[text-anchor=middle]")
    expect(ticks).to_have_text(["1", "10", "100", "1000"])

    def losses(update):
        s.go(update)
        return s.legend(PLAIN, "loss"), s.legend(NESTEROV, "loss")

    early, late = losses(100), losses(1000)
    s.claims(100, s.slider("Updates"), early[0], late[0], early[1], late[1])

    s.run(0)
    s.asks(s.slider("Momentum"))
    s.answers(s.legend(NESTEROV, "loss"))
    early, late = losses(100), losses(1000)
    assert float(early[1] / late[1]) == pytest.approx(float(early[0] / late[0]), rel=0.05)

    s.run(1)
    s.asks(1, s.slider("Step size"))  # The steepest curvature is 1.
    expect(s.page.locator(".alarms p")).to_contain_text(["Nesterov diverges"])


def test_overshoot(lesson):
    s = lesson("overshoot")
    methods = (BALL, NESTEROV, "nesterov-restart")
    s.claims(s.slider("Updates"), *(s.legend(method, "loss") for method in methods))

    s.run(0)
    s.asks(s.slider("Momentum"))
    ringing, braked, restarted = (s.legend(method, "loss") for method in methods)
    assert ringing > 1 > braked > 1e-9 > restarted

    s.run(1)
    s.asks(s.slider("Momentum"))
    s.answers(s.legend(BALL, "loss"), s.legend(NESTEROV, "loss"))
    s.go(5)
    assert s.at(BALL)[1] > 0.5  # It began at y = −2, so it does still overshoot.


def test_noise(lesson):
    s = lesson("noise")

    def tally(label):
        """Wins, seeds, and the median loss."""
        return s.panel("Final loss", f"tr:has-text('{label}') td")[:3]

    s.claims(*tally("Heavy ball"), tally("Plain descent")[2])

    s.run(0)
    s.asks(s.slider("Noise"))
    s.answers(*tally("Heavy ball")[:2])

    s.run(1)
    s.asks(s.legend(PLAIN, "η"))
    s.answers(*tally("Heavy ball")[:2])


def test_limit_cycle(lesson):
    s = lesson("limit-cycle")
    preset = s.lesson.scenario
    best = theory.optimal(BALL, 1, 25)
    assert (preset["lr"], preset["momentum"]) == pytest.approx((best.lr, best.momentum))
    assert "cycling" in s.row(BALL)
    assert "converged" in s.row(NESTEROV)
    cycle = [s.go(update) and s.at(BALL)[0] for update in (57, 58, 59)]
    s.claims(s.slider("Start"), *cycle)

    s.run(0)
    s.asks(s.slider("Start"))
    assert "converged" in s.row(BALL)

    s.run(1)
    s.asks(s.slider("Start"), s.slider("Step size"))
    assert "converged" in s.row(BALL)


def test_rare_features(lesson):
    s = lesson("rare-features")

    def learnt(feature):
        """The share of rows that have it, then of its weight that each method has learnt."""
        return s.panel("Share of each weight", f"tr:has-text('{feature}') td")

    rows, plain, ball, adagrad = learnt("waterfront")
    s.says(s.lesson.text, learnt("mall_nearby")[0], rows)
    s.claims(s.slider("Updates"), adagrad, plain, ball)

    s.run(0)
    s.asks(s.slider("Plain descent's step"))
    excess = [s.legend(method, "above the best fit by") for method in (PLAIN, "adagrad")]
    s.answers(learnt("waterfront")[1], *excess)
    assert excess[0] > 3 * excess[1]

    s.run(1)
    s.asks(s.slider("Batch size"))
    assert learnt("waterfront")[2:] == [100, 100]


def test_network(lesson):
    s = lesson("network")

    def right():
        return numbers(re.search(r"held out: .*, (.*)", s.row(BALL))[1])[0]

    assert s.slider("Updates") == 0
    assert 40 < right() < 60
    s.go(300)
    s.claims(*s.milestone(BALL), right())

    s.run(0)
    s.asks(s.slider("Momentum"))
    s.answers(right())

    s.run(1)
    s.asks(s.slider("Seed"))
    s.answers(right())


def test_generalising(lesson):
    s = lesson("generalising")

    def over_seeds(heading):
        return s.panel("From many starts", f"tr:has(th:text-matches('^{heading}')) td")

    s.claims(s.milestone(BALL)[0], *over_seeds("sooner"), over_seeds("lower held-out")[0])

    s.run(0)
    s.asks(s.slider("Label noise"))
    s.answers(*reversed(over_seeds("held-out loss")))
    assert over_seeds("training loss")[0] > over_seeds("training loss")[1]

    s.run(1)
    s.asks(s.slider("Updates"))
    s.answers(*reversed(over_seeds("held-out loss")))


def test_edge(lesson):
    s = lesson("edge")

    def curvatures():
        """The limit, the first, the highest and the present one."""
        return s.panel("Top curvature", "td")

    s.go(400)
    limit, first, highest, last = curvatures()
    s.says(s.lesson.text, limit * s.slider("Step size"))
    s.claims(first, limit)
    assert highest > limit
    assert abs(last - limit) < limit / 4
    longer_steps_loss = s.legend(PLAIN, "loss")

    s.run(0)
    limit, _, _, last = curvatures()
    s.asks(s.slider("Step size"))
    s.answers(limit)
    assert abs(last - limit) < limit / 4

    s.run(1)
    limit, _, highest, _ = curvatures()
    s.asks(s.slider("Step size"), limit)
    s.answers(highest, s.legend(PLAIN, "loss"))
    assert s.legend(PLAIN, "loss") > 2 * longer_steps_loss


# Below every lesson's test, so that it knows them all.
TESTS = set(globals())
UNTESTED = [name for name in LESSONS if "test_" + name.replace("-", "_") not in TESTS]


@pytest.mark.parametrize("name", UNTESTED)
def test_a_page_with_no_test_of_its_own_quotes_no_number(lesson, name):
    lesson(name)


def test_leaving_each_lesson_before_its_answers_come_breaks_nothing(learner):
    faults = []
    learner.on("pageerror", faults.append)
    for name in LESSONS:
        learner.evaluate("name => location.hash = `lesson=${name}`", name)
        learner.locator(f"[data-lesson={name}]").wait_for()
    settled(learner)
    assert faults == []
