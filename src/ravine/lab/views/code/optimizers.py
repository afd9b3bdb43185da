"""Each rule as each library's optimizer. Nothing else in this package knows a rule by name."""

from typing import NamedTuple

from ravine.engine.fit.training import Settings as Setting
from ravine.rules import CLASSICAL, Rule


class Optimizer(NamedTuple):
    call: str
    remark: str = ""
    before_each_step: str = ""


_SGD = {
    "PyTorch": "torch.optim.SGD([p], lr={lr}",
    "optax": "optax.sgd({lr}",
    "Keras": "keras.optimizers.SGD({lr}",
}
# optax and Keras have other defaults than PyTorch and Ravine, and other places for ε.
_IN_THE_ROOT = "ε is inside the root here, which shows once gradients are nearly as small as √ε."
_ADAPTIVE = {
    "adagrad": {
        "PyTorch": Optimizer("torch.optim.Adagrad([p], lr={lr})"),
        "optax": Optimizer(
            "optax.adagrad({lr}, initial_accumulator_value=0, eps=1e-20)", _IN_THE_ROOT
        ),
        "Keras": Optimizer(
            "keras.optimizers.Adagrad({lr}, initial_accumulator_value=0, epsilon=1e-20)",
            _IN_THE_ROOT,
        ),
    },
    "rmsprop": {
        "PyTorch": Optimizer("torch.optim.RMSprop([p], lr={lr})"),
        "optax": Optimizer("optax.rmsprop({lr}, decay=0.99, eps_in_sqrt=False)"),
        "Keras": Optimizer("keras.optimizers.RMSprop({lr}, rho=0.99, epsilon=1e-16)", _IN_THE_ROOT),
    },
    "adam": {
        "PyTorch": Optimizer("torch.optim.Adam([p], lr={lr}, betas=({momentum}, 0.999))"),
        "optax": Optimizer("optax.adam({lr}, b1={momentum})"),
        "Keras": Optimizer(
            "keras.optimizers.Adam({lr}, beta_1={momentum})",
            "Keras's epsilon is a different quantity from Adam's ε: it is added before the bias "
            "correction.\n# The loop sets it so that ε is 1e-8. Keras rounds that correction to "
            "float32, so later digits differ.",
            "optimizer.epsilon = 1e-8 * (1 - 0.999 ** (step + 1)) ** 0.5",
        ),
    },
}


def is_known(rule: Rule) -> bool:
    """Whether the libraries have this rule. The restart is written around their Nesterov."""
    return rule.name in (*CLASSICAL, *_ADAPTIVE) or restarts(rule)


def restarts(rule: Rule) -> bool:
    return rule.name == "nesterov-restart"


def stores_lookahead(rule: Rule, setting: Setting) -> bool:
    return rule.looks_ahead and setting.momentum > 0


def optimizer(library: str, rule: Rule, setting: Setting) -> tuple[list[str], list[str]]:
    """The lines that make `optimizer`, and those that open each turn of the loop."""
    if rule.name in _ADAPTIVE:
        call, remark, each_step = _ADAPTIVE[rule.name][library]
    else:
        momentum = ", momentum={momentum}" * rule.uses_momentum
        nesterov = ", nesterov=True" * stores_lookahead(rule, setting)
        call, remark, each_step = Optimizer(f"{_SGD[library]}{momentum}{nesterov})")
    made = "optimizer = " + call.format(lr=setting.lr, momentum=setting.momentum)
    return [f"# {remark}"] * bool(remark) + [made], [each_step] * bool(each_step)
