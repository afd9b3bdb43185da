"""The built-in rules as text, for a student to edit."""

import ast
from functools import cache
from importlib.resources import files


@cache
def of_built_in(name: str) -> str:
    """Its own source without the types, under a name such as `my_heavy_ball`."""
    source = files("ravine.rules").joinpath("built_in.py").read_text("utf-8")
    functions = {
        one.name: one for one in ast.parse(source).body if isinstance(one, ast.FunctionDef)
    }
    function = functions[name.replace("-", "_")]
    for parameter in function.args.args:
        parameter.annotation = None
    docstring, *_ = function.body
    body = source.splitlines()[docstring.end_lineno : function.end_lineno]
    return "\n".join([f"def my_{function.name}({ast.unparse(function.args)}):", *body, ""])
