"""A formula as Python source for PyTorch or JAX, written from its graph and never from its text."""

import keyword
import unicodedata
from typing import NamedTuple

from ravine.objectives import Formula
from ravine.program.expression import Node, in_order

SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
# The form, its binding, and the binding that each argument needs to go without brackets.
_OPERATORS = {
    "add": ("{} + {}", SUM, (SUM, PRODUCT)),
    "subtract": ("{} - {}", SUM, (SUM, PRODUCT)),
    "multiply": ("{} * {}", PRODUCT, (PRODUCT, SIGN)),
    "divide": ("{} / {}", PRODUCT, (PRODUCT, SIGN)),
    "negate": ("-{}", SIGN, (POWER,)),
    "power": ("{}**{}", POWER, (ATOM, SIGN)),
}
_ELSEWHERE = {
    "torch": {"softplus": "torch.nn.functional.softplus"},
    "jnp": {"softplus": "jax.nn.softplus", "sigmoid": "jax.nn.sigmoid", "abs": "absolute"},
}
_RESERVED = {"torch", "jax", "jnp", "absolute"}
_ABSOLUTE = """def absolute(x):
    return x * jnp.sign(x)  # Its slope at 0 is 0, where that of jnp.abs is 1.


"""


class Code(NamedTuple):
    text: str
    binding: int
    is_tensor: bool


def _identifier(name: str, position: int) -> str:
    plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return (
        name if plain and not keyword.iskeyword(name) and name not in _RESERVED else f"_{position}"
    )


def function(formula: Formula, module: str) -> str:
    """`def loss(p)`, where `module` is torch or jnp."""
    parsed = formula.symbolic.parsed
    variables = {**parsed.coordinates, **parsed.parameters}
    names = {name: _identifier(name, i) for i, name in enumerate(variables)}
    written = {
        node: Code(names[name], ATOM, name in parsed.coordinates)
        for name, node in variables.items()
    }
    for node in in_order([parsed.value]):
        if node not in written:
            written[node] = _written(node, [written[arg] for arg in node.args], module)
    coordinates = [names[name] for name in parsed.coordinates]
    lines = [
        f"{', '.join(coordinates)} = p{'[0]' if len(coordinates) == 1 else ''}",
        *(f"{names[name]} = {float(value)!r}" for name, value in formula.parameters.items()),
        f"return {written[parsed.value].text}",
    ]
    helper = _ABSOLUTE * (module == "jnp" and any(node.op == "abs" for node in written))
    return helper + "\n    ".join(["def loss(p):", *lines])


def _written(node: Node, args: list[Code], module: str) -> Code:
    if node.is_constant:
        text = repr(float(node.value)).removesuffix(".0")
        return Code(text, SIGN if node.value < 0 else ATOM, False)
    if node.op in _OPERATORS:
        form, binding, needs = _OPERATORS[node.op]
        texts = [
            a.text if a.binding >= need else f"({a.text})"
            for a, need in zip(args, needs, strict=True)
        ]
        return Code(form.format(*texts), binding, any(arg.is_tensor for arg in args))
    # PyTorch's functions take no plain numbers.
    texts = [
        a.text if a.is_tensor or module != "torch" else f"torch.tensor({a.text})" for a in args
    ]
    name = _ELSEWHERE[module].get(node.op, f"{module}.{node.op}")
    return Code(f"{name}({', '.join(texts)})", ATOM, True)
