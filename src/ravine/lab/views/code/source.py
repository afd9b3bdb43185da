"""A formula as source for NumPy, PyTorch or JAX, from its graph and never from its text."""

import keyword
import math
import unicodedata
from typing import NamedTuple

from ravine.objectives import Formula
from ravine.program.expression import Node, in_order

TEST, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
# The form, its binding, and the binding that each argument needs to go without brackets.
_OPERATORS = {
    "greater": ("{} > {}", TEST, (SUM, SUM)),
    "greater_equal": ("{} >= {}", TEST, (SUM, SUM)),
    "equal": ("{} == {}", TEST, (SUM, SUM)),
    "logical_and": ("{} & {}", TEST, (ATOM, ATOM)),
    "add": ("{} + {}", SUM, (SUM, PRODUCT)),
    "subtract": ("{} - {}", SUM, (SUM, PRODUCT)),
    "multiply": ("{} * {}", PRODUCT, (PRODUCT, SIGN)),
    "divide": ("{} / {}", PRODUCT, (PRODUCT, SIGN)),
    "negate": ("-{}", SIGN, (POWER,)),
    "power": ("{}**{}", POWER, (ATOM, SIGN)),
}
_ELSEWHERE = {
    "torch": {"softplus": "torch.nn.functional.softplus"},
    "jnp": {"softplus": "jax.nn.softplus", "sigmoid": "jax.nn.sigmoid"},
    "np": {f"a{name}": f"np.arc{name}" for name in ("sin", "cos", "tan")},
}
_RESERVED = {"torch", "jax", "jnp", "absolute"}
_ABSOLUTE = """def absolute(x):
    return x * jnp.sign(x)  # Its slope at 0 is 0, where that of jnp.abs is 1.


"""


class Code(NamedTuple):
    text: str
    binding: int
    is_tensor: bool
    is_test: bool = False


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
    codes = {
        node: Code(names[name], ATOM, name in parsed.coordinates)
        for name, node in variables.items()
    }
    for node in in_order([parsed.value]):
        if node not in codes:
            codes[node] = written(node, [codes[arg] for arg in node.args], module)
            if (module, node.op) == ("jnp", "abs"):
                codes[node] = codes[node]._replace(text=f"absolute({codes[node.args[0]].text})")
    coordinates = [names[name] for name in parsed.coordinates]
    lines = [
        f"{', '.join(coordinates)} = p{'[0]' if len(coordinates) == 1 else ''}",
        *(f"{names[name]} = {float(value)!r}" for name, value in formula.parameters.items()),
        f"return {codes[parsed.value].text}",
    ]
    helper = _ABSOLUTE * (module == "jnp" and any(node.op == "abs" for node in codes))
    return helper + "\n    ".join(["def loss(p):", *lines])


def written(node: Node, args: list[Code], module: str) -> Code:
    if node.is_constant:
        text = repr(float(node.value)).removesuffix(".0")
        text = text if math.isfinite(node.value) else f'float("{text}")'
        return Code(text, SIGN if node.value < 0 else ATOM, False)
    tests = {"where": 1, "logical_and": 2}.get(node.op, 0)
    args = [_converted(arg, place < tests) for place, arg in enumerate(args)]
    if node.op == "sum" and not args[0].is_tensor:
        return Code(f"len(x) * ({args[0].text})", PRODUCT, False)
    if node.op in _OPERATORS:
        form, binding, needs = _OPERATORS[node.op]
        texts = [
            a.text if a.binding >= need else f"({a.text})"
            for a, need in zip(args, needs, strict=True)
        ]
        return Code(
            form.format(*texts), binding, any(arg.is_tensor for arg in args), binding == TEST
        )
    # PyTorch's functions take no plain numbers, but for the choices of `where`.
    texts = [
        a.text
        if a.is_tensor or module != "torch" or 0 < tests <= place
        else f"torch.tensor({a.text})"
        for place, a in enumerate(args)
    ]
    name = _ELSEWHERE[module].get(node.op, f"{module}.{node.op.replace('largest', 'max')}")
    return Code(f"{name}({', '.join(texts)})", ATOM, True)


def _converted(code: Code, test: bool) -> Code:
    """PyTorch does no arithmetic on truth values, and takes no number for one."""
    if code.is_test == test:
        return code
    text, binding = (f"({code.text}) != 0", TEST) if test else (f"1.0 * ({code.text})", PRODUCT)
    return Code(text, binding, code.is_tensor, test)
