"""A rule is right if it is the method, however it is written."""

import re
import textwrap

import pytest

from ravine.lab.lessons import BUILT_IN_COURSE
from ravine.rules.text import of_built_in
from tests.lab.homework.courses import DESCENT, check, course, lesson, rule

PARABOLA = 'objective = "x^2/2", start = [2], lr = 0.25, momentum = 0.5, steps = 10'
HEAVY_BALL = rule("state.v = momentum * state.v - lr * gradient(x)", "return x + state.v")
METHODS = ["heavy-ball", "nesterov", "adam"]


def verdict(method, text):
    return check(BUILT_IN_COURSE, text, lesson="write", index=METHODS.index(method))


def adam(
    move="m / (np.sqrt(s) + eps)", settings="momentum=0.9, beta2=0.999, eps=1e-8", b1="momentum"
):
    return rule(
        "g, t = gradient(x), step + 1",
        f"state.m = {b1} * state.m + (1 - {b1}) * g",
        "state.s = beta2 * state.s + (1 - beta2) * g**2",
        f"m, s = state.m / (1 - {b1}**t), state.s / (1 - beta2**t)",
        f"return x - lr * {move}",
        settings=f"step, lr, {settings}",
    )


RIGHT = {
    "the other sign": (
        "heavy-ball",
        rule("state.u = momentum * state.u + lr * gradient(x)", "return x - state.u"),
    ),
    "lr outside the velocity": (
        "heavy-ball",
        rule("state.b = momentum * state.b + gradient(x)", "return x - lr * state.b"),
    ),
    "by the last position": (
        "nesterov",
        rule(
            'y = x + momentum * (x - getattr(state, "last", x))',
            "state.last = x",
            "return y - lr * gradient(y)",
        ),
    ),
    "bias by powers": ("adam", adam()),
    "the paper's names": ("adam", adam(settings="beta1=0.9, beta2=0.99, eps=1e-7", b1="beta1")),
    "fewer settings": ("adam", adam("m / (s**0.5 + 1e-8)", "beta2=0.999", b1="0.9")),
    "more settings": (
        "adam",
        adam("(m / (np.sqrt(s) + 1e-8) + decay * x)", "momentum, beta2, decay=0.0"),
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_any_way_of_writing_the_method_is_right(name):
    assert verdict(*RIGHT[name])["is_right"] is True


NEAR_MISSES = {
    "inside the root": ("adam", adam("m / np.sqrt(s + eps)")),
    "no bias correction": ("adam", adam("state.m / (np.sqrt(state.s) + eps)")),
    "Yours is AdamW": ("adam", of_built_in("adamw")),
    "no eps": ("adam", adam("m / np.sqrt(s)")),
    "`step` is 0": ("adam", adam().replace("step + 1", "step")),
    "does not follow the momentum": (
        "heavy-ball",
        HEAVY_BALL.replace("momentum *", "0.8 *").replace(", momentum", ""),
    ),
    "does not follow `momentum`.": ("heavy-ball", HEAVY_BALL.replace("momentum *", "0.8 *")),
    "does not follow `lr`.": ("heavy-ball", HEAVY_BALL.replace(":\n", ":\n    lr = 0.1\n")),
    "does not follow `eps`.": ("adam", adam("m / (np.sqrt(s) + 1e-8)")),
    "does not follow `eps` or `beta1`.": (
        "adam",
        adam("m / (np.sqrt(s) + 1e-8)", "beta1=0.9, beta2=0.999, eps=1e-8", b1="0.9"),
    ),
    "right only if `beta2` is 0.999": ("adam", adam().replace("(1 - beta2) *", "0.001 *")),
    "right only if `momentum` is 0.9": ("adam", adam().replace("momentum**t", "0.9**t")),
    "Yours is heavy ball": ("nesterov", HEAVY_BALL),
    "returns the move": ("heavy-ball", HEAVY_BALL.replace("x + state.v", "state.v")),
    "all of `state` starts at 0": (
        "heavy-ball",
        rule("v, state.p = x - state.p, x", "return x + momentum * v - lr * gradient(x)"),
    ),
    "Adam has `beta2` = 0.999": (
        "adam",
        adam(settings="momentum, decay=0.9, eps=1e-8").replace("beta2", "decay"),
    ),
    "plain descent": ("nesterov", DESCENT),
    "same method in other variables": (
        "nesterov",
        rule(
            "g = gradient(x)",
            "state.v = momentum * state.v - lr * g",
            "return x + momentum * state.v - lr * g",
        ),
    ),
    "right on this loss at these settings, but not on all": (
        "heavy-ball",
        HEAVY_BALL.replace("lr *", "lr * 2 / x.size *"),
    ),
}


@pytest.mark.parametrize("words", NEAR_MISSES)
def test_a_near_miss_is_wrong_and_is_named(words):
    found = verdict(*NEAR_MISSES[words])
    assert found["is_right"] is False
    assert words in found["message"]


def test_the_message_has_the_numbers_of_the_loss_on_screen():
    mine = course(lesson('ask = "Nesterov?"\nsame_as = "nesterov"', scenario=PARABOLA))
    # After one update x = 1.5 and v = −0.5, so the lookahead is 1.5 − 0.5 × 0.5.
    assert check(mine, HEAVY_BALL)["message"] == (
        "Yours and Nesterov's agree at update 1, and part at update 2: "
        "you took the gradient at 1.5, and it takes it at 1.25. Yours is heavy ball."
    )


def test_chaos_on_screen_does_not_fail_another_order_of_arithmetic():
    chaos = 'objective = "rastrigin", start = [3.3, -2.1], lr = 0.05, momentum = 0.9'
    mine = course(lesson('ask = "Nesterov?"\nsame_as = "nesterov"', scenario=chaos))
    assert check(mine, RIGHT["by the last position"][1])["is_right"] is True


def test_a_teachers_own_rule_is_compared_but_never_named_or_quoted():
    own = rule("return x - lr * np.clip(gradient(x), -cap, cap)", settings="lr, cap=1.0")
    own = own.replace("mine", "hidden")
    in_rules = f"{PARABOLA}, methods = ['gd'], rules = [{own!r}]".replace("'", '"')
    for mine in (
        course(lesson(f'ask = "Clip."\nsame_as = """{own}"""')),
        course(lesson('ask = "Clip."\nsame_as = "hidden"', scenario=in_rules)),
    ):
        theirs = rule("g = gradient(x)", "return x - lr * g / np.maximum(1, abs(g))")
        assert check(mine, theirs)["is_right"] is True
        found = check(mine, DESCENT)
        assert found["is_right"] is False
        assert not any(word in found["message"] for word in ("hidden", "cap", "clip"))


def test_a_mistake_has_its_line_and_endless_work_is_refused():
    found = verdict("nesterov", rule("g = gradient(x)", "return x - lr * h"))
    assert (found["is_right"], found["line"]) == (False, 3)
    slow = rule("for _ in range(900):", "    state.w = np.tanh(x)", "return x - lr * gradient(x)")
    assert "too much work" in verdict("nesterov", slow)["message"]
    assert verdict("nesterov", " \n")["is_right"] is None


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [("lr, b1=0.9, b2=0.99", "b1", "b2"), ("lr, momentum", "momentum", "0.99")],
)
def test_lion_takes_its_sign_before_it_updates_its_mean(settings, first, second):
    mine = course(lesson('ask = "Lion?"\nsame_as = "lion"', scenario=PARABOLA))
    sign = f"c = np.sign({first} * state.m + (1 - {first}) * gradient(x))"
    mean = f"state.m = {second} * state.m + (1 - {second}) * gradient(x)"
    orders = [
        rule(*two, "return x - lr * c", settings=settings) for two in ((sign, mean), (mean, sign))
    ]
    assert [check(mine, text)["is_right"] for text in orders] == [True, False]


@pytest.mark.parametrize("decay", ["rho", "alpha", "beta"])
def test_rmsprop_starts_with_its_settings_and_takes_their_other_names(decay):
    mine = course(lesson('ask = "RMSProp?"\nsame_as = "rmsprop"', scenario=PARABOLA))
    assert "(x, gradient, state, lr, beta2=0.99, eps=1e-8)" in mine.get("bowl").exercises[0].rule
    text = rule(
        f"state.s = {decay} * state.s + (1 - {decay}) * gradient(x) ** 2",
        "return x - lr * gradient(x) / (np.sqrt(state.s) + epsilon)",
        settings=f"lr, {decay}=0.9, epsilon=1e-7",
    )
    assert check(mine, text)["is_right"] is True
    typed = text.replace("+ epsilon", "+ 1e-8")
    assert "does not follow `epsilon`." in check(mine, typed)["message"]


def test_the_search_for_a_typed_number_keeps_to_the_limit_on_work():
    text = (
        "def mine(x, gradient, state, lr, momentum=0.123):\n"
        "    if momentum == 0.123:\n"
        "        for _ in range(1000):\n"
        "            state.w = state.w + 1\n"
        "    return x - 2 * lr * gradient(x)"
    )
    assert "too much work" in verdict("heavy-ball", text)["message"]


def test_no_setting_is_blamed_for_another_fault():
    for text in (adam("2 * m / (np.sqrt(s) + eps)"), adam().replace("step + 1", "step")):
        assert not re.search("follow|only if", verdict("adam", text)["message"])
    # Uphill no sign ever turns, so Lion's path is the same at any momentum.
    mine = course(lesson('ask = "Lion?"\nsame_as = "lion"', scenario=PARABOLA))
    assert "part at update 1" in check(mine, of_built_in("lion").replace("- lr", "+ lr"))["message"]


def test_a_teachers_guard_against_zero_need_not_be_guessed_unless_it_is_a_setting():
    def sam(length, settings="lr"):
        ahead = f"x + 0.05 * g / ({length})"
        return rule("g = gradient(x)", f"return x - lr * gradient({ahead})", settings=settings)

    answers = [sam("np.sqrt(g @ g)"), sam("np.linalg.norm(g) + 1e-8"), sam("abs(g) + 1e-12")]
    answers[0] = textwrap.indent(answers[0], "\xa0 ")  # As it is pasted from a page.
    for own, expected in [
        (sam("np.linalg.norm(g) + 1e-12"), [True, True, False]),
        (sam("np.linalg.norm(g) + eps", "lr, eps=1e-8"), [False, True, False]),
    ]:
        mine = course(lesson(f'ask = "SAM?"\nsame_as = """{own}"""'))
        assert [check(mine, text)["is_right"] for text in answers] == expected


def test_a_line_search_is_tried_where_it_has_to_shorten_the_step():
    search = rule(
        "g = gradient(x)",
        "while loss(x - lr * g) > loss(x) - 0.1 * lr * (g @ g):",
        "    lr = lr / 2",
        "return x - lr * g",
        settings="loss, lr",
    )
    mine = course(lesson(f'ask = "Backtrack."\nsame_as = """{search}"""'))
    texts = [search.replace("/ 2", "* 0.5"), search.replace("while", "if"), DESCENT]
    assert [check(mine, text)["is_right"] for text in texts] == [True, False, False]
