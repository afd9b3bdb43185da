"""Rules that students often write in place of the one that was asked for."""

from collections.abc import Iterator

from ravine import rules
from ravine.rules import RULES, Rule

_MOMENTUM = """
def slip(x, gradient, state, lr, momentum):
    {}
"""
_ADAM = """
def slip(x, gradient, state, step, lr, momentum=0.9, beta2=0.999, eps=1e-8):
    g = gradient(x)
    state.m = momentum * state.m + (1 - momentum) * g
    state.s = beta2 * state.s + (1 - beta2) * g * g
    m, s = state.m / (1 - momentum ** (step + 1)), state.s / (1 - beta2 ** (step + 1))
    return x - lr * {}
"""
_RMSPROP = """
def slip(x, gradient, state, lr, beta2=0.99, eps=1e-8):
    g = gradient(x)
    state.s = beta2 * state.s + (1 - beta2) * g * g
    return x - lr * g / np.sqrt(state.s + eps)
"""
_NO_MEMORY = "Yours is plain descent: it carries nothing over. Keep the velocity in `state.v`."
_AVERAGED = "Yours multiplies the gradient by 1 − momentum. Here it goes into the velocity whole."
_EPS_INSIDE = "Yours has eps inside the root. It is added after the root is taken."
_FROM_ZERO = (
    "Yours takes the position before the start to be 0, since all of `state` starts at 0. "
    'Write `getattr(state, "last", x)` to have it start at x.'
)

# By the name of the rule that was asked for: what to say, and the rule that it is said of.
_SLIPS: dict[str, dict[str, str | Rule]] = {
    "heavy-ball": {
        _NO_MEMORY: RULES["gd"],
        _FROM_ZERO: _MOMENTUM.format(
            "v = x - state.last; state.last = x; return x + momentum * v - lr * gradient(x)"
        ),
        _AVERAGED: _MOMENTUM.format(
            "state.v = momentum * state.v - lr * (1 - momentum) * gradient(x); return x + state.v"
        ),
        "Yours moves by the old velocity. Update the velocity first.": _MOMENTUM.format(
            "old = state.v; state.v = momentum * old - lr * gradient(x); return x + old"
        ),
        "Yours goes uphill. Check the gradient's sign.": _MOMENTUM.format(
            "state.v = momentum * state.v + lr * gradient(x); return x + state.v"
        ),
    },
    "nesterov": {
        _NO_MEMORY: RULES["gd"],
        _FROM_ZERO: _MOMENTUM.format(
            "y = x + momentum * (x - state.last); state.last = x; return y - lr * gradient(y)"
        ),
        "Yours is PyTorch's form of Nesterov. That is the same method in other variables: its x is "
        "the point that this one looks ahead to. Here x is the position itself.": _MOMENTUM.format(
            "g = gradient(x); state.b = momentum * state.b + g; "
            "return x - lr * (g + momentum * state.b)"
        ),
        "Yours looks back, not ahead. Check the velocity's sign there.": _MOMENTUM.format(
            "state.v = momentum * state.v - lr * gradient(x - momentum * state.v); "
            "return x + state.v"
        ),
        "Yours looks ahead by the whole velocity, before momentum shrinks it.": _MOMENTUM.format(
            "state.v = momentum * state.v - lr * gradient(x + state.v); return x + state.v"
        ),
    },
    "rmsprop": {_EPS_INSIDE: _RMSPROP},
    "adam": {
        _EPS_INSIDE: _ADAM.format("m / np.sqrt(s + eps)"),
        "Yours has no eps. Add it to the root.": _ADAM.format("m / np.sqrt(s)"),
        "Yours has no bias correction. Both means start at 0, so they are too small at first.": (
            _ADAM.format("state.m / (np.sqrt(state.s) + eps)")
        ),
        "Yours corrects the bias of the mean, but not of the squares.": _ADAM.format(
            "m / (np.sqrt(state.s) + eps)"
        ),
        "Yours corrects the bias of the squares, but not of the mean.": _ADAM.format(
            "state.m / (np.sqrt(s) + eps)"
        ),
        "Yours adds eps before it corrects the bias. It is added after.": _ADAM.format(
            "m * np.sqrt(1 - beta2 ** (step + 1)) / (np.sqrt(state.s) + eps)"
        ),
    },
}


def slips(model: Rule) -> Iterator[tuple[str, Rule]]:
    """What to say of each. Last come the other built-in methods."""
    known = _SLIPS.get(model.name, {}) if model.built_in else {}
    for remark, rule in known.items():
        yield remark, rules.rule(rule) if isinstance(rule, str) else rule
    for rule in RULES.values():
        if rule is not model:
            yield f"Yours is {name_of(rule)}.", rule


def name_of(rule: Rule) -> str:
    """A built-in rule's label, within a sentence."""
    is_plain_words = rule.name in ("gd", "heavy-ball", "schedule-free")
    return rule.label.lower() if is_plain_words else rule.label
