"""Small courses, and the page's requests to them."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ravine.lab.opening import teaching
from ravine.lab.workbench import Workbench

SAMPLES = Path(__file__).parents[1] / "samples"
BOWL = 'objective = "x^2 + 30y^2", start = [-4, 1], lr = 0.01, momentum = 0.5, steps = 60'
DESCENT = "def mine(x, gradient, state, lr, momentum):\n    return x - lr * gradient(x)\n"


def lesson(*exercises, scenario=BOWL, more=""):
    """Each exercise is the lines of its table."""
    head = f'[bowl]\ntitle = "Bowl"\ntext = "Try."\nscenario = {{ {scenario} }}\n{more}\n'
    return head + "".join(f"[[bowl.exercises]]\n{lines}\n" for lines in exercises)


@cache
def course(text):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "course.toml")).write_text(text, encoding="utf-8")
        return teaching.load(path)


def request(course, name, **body):
    good, text = Workbench(course).reply(name, json.dumps(body))
    if not good:
        raise ValueError(json.loads(text)["error"])
    return json.loads(text)["answer"]


def check(course, text="", sliders=None, lesson="bowl", index=0):
    key = course.get(lesson).exercises[index].key
    answer = {"text": text, "sliders": sliders or {}}
    return request(course, "check", lesson=lesson, exercise=key, answer=answer)


def rule(*lines, settings="lr, momentum"):
    body = "".join(f"    {line}\n" for line in lines)
    return f"def mine(x, gradient, state, {settings}):\n{body}"
