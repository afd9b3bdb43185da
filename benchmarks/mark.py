"""How long `ravine mark` takes for a class on the built-in course: python -m benchmarks.mark

No two students have the same rule, so nothing is checked once for several. The peer is the least
that any marker must do: to run each student's rules once, on their lessons, with `ravine.run`.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import ravine
from ravine.lab.lessons import LESSONS
from ravine.rules.text import of_built_in

STUDENTS = int(sys.argv[1]) if len(sys.argv) > 1 else 300
LINE_SEARCH = """\
def search(x, gradient, state, loss, lr, step):
    g = gradient(x)
    d = -g + max(0, g @ (g - state.g) / (state.g @ state.g + 1e-300)) * state.d if step else -g
    if g @ d >= 0:
        d = -g
    t, here = 1.0, loss(x)
    for _ in range(40):
        if loss(x + t * d) <= here + 0.3 * t * (g @ d):
            break
        t = t / 2
    state.g, state.d = g, d
    return x + t * d
"""
SLOWEST = """\
def slow(x, gradient, state, lr, momentum):
    for _ in range({rounds}):
        state.w = np.tanh(np.clip(state.w, -1, 1) + np.linalg.norm(x))
    return x - 0.001 * gradient(x)
"""


def usual(student):
    par = LINE_SEARCH if student % 3 == 0 else of_built_in("adam")
    return [*map(of_built_in, ("heavy-ball", "nesterov", "adam")), par]


def slowest(student):
    """Just within what an update may do in any run, or just within what a check allows."""
    rounds = [1400] * 4 if student % 20 else [75, 75, 75, 145]
    return [SLOWEST.format(rounds=count) for count in rounds]


def write_class(folder, rules_of):
    exercises = [(name, one) for name in ("write", "par") for one in LESSONS[name].exercises]
    written = []
    for student in range(STUDENTS):
        answers = []
        for (lesson, exercise), text in zip(exercises, rules_of(student), strict=True):
            text = text.replace("state.", f"state.s{student}_")
            answer = {"text": text, "sliders": {"lr": 1.04 + student * 1e-6, "momentum": 0.73}}
            answers.append(
                {"lesson": lesson, "key": exercise.key, "kind": exercise.kind, "answer": answer}
            )
            written.append((lesson, text))
        work = {"format": "ravine hand-in", "version": 1, "course": "Ravine", "answers": answers}
        (folder / f"{student}.json").write_text(
            json.dumps(work | {"student": f"Student {student}"})
        )
    return written


def run_each_once(written):
    for lesson, text in written:
        problem = {k: LESSONS[lesson].scenario[k] for k in ("objective", "start", "steps")}
        with suppress(ValueError):
            ravine.run(method=ravine.rule(text), lr=0.002, **problem)


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


CLASSES = {
    "usual rules, a third with a line search": usual,
    "a tenth have only the slowest rules": lambda n: usual(n) if n % 10 else slowest(n),
}

if __name__ == "__main__":
    for name, rules_of in CLASSES.items():
        with TemporaryDirectory() as folder:
            written = write_class(Path(folder), rules_of)
            command = [sys.executable, "-m", "ravine", "mark", folder]
            ours = seconds(subprocess.run, command, check=True, capture_output=True)
        peer = seconds(run_each_once, written)
        print(f"{STUDENTS} students, {name}: {ours:.1f} s, {ours / peer:.2f}× one run of each rule")
