"""Every claim, and every experiment's answer, against the engine.

The numbers are computed here and looked for in the text, so neither can change without the other.
"""

import numpy as np
import pytest

from ravine import theory
from ravine.lab.lessons import LESSONS
from ravine.lab.opening import complete
from ravine.lab.views import ensembles, tables


@pytest.fixture
def lesson(workbench):
    """The scene and the text of a lesson's claim, then those of each of its experiments."""

    def cases(name):
        one = LESSONS[name]
        for change, text in [({}, one.claim), *((e.change, e.answer) for e in one.experiments)]:
            scene = workbench.scene(complete({"lesson": name, **change}, workbench.losses))
            yield scene, text.replace("−", "-")

    return cases


def paths(scene, axis=0):
    return [run.positions[:, axis] for run in scene.compare().runs]


def first(mask):
    assert mask.any()
    return int(mask.argmax())


def test_lookahead(lesson):
    (scene, claim), (ringing, farther), (large, safer) = lesson("lookahead")
    ball, nesterov = scene.compare().runs
    assert ball.positions[1, 0] == nesterov.positions[1, 0] == 1.5
    assert f"its gradient at {nesterov.lookaheads[1, 0]}" in claim
    assert f"lands at {nesterov.positions[2, 0]}. Heavy" in claim
    assert claim.endswith(f"at {ball.lookaheads[1, 0]} and lands at {ball.positions[2, 0]}.")

    ball, nesterov = (path[5] for path in paths(ringing))
    assert f"at {ball:.2f} against Nesterov's {nesterov:.2f}" in farther

    ball, nesterov = paths(large)
    assert abs(ball[20]) < 0.01
    assert f"out to {nesterov[20]:.0f} by" in safer
    edges = [theory.max_lr(method, 0.5) for method in ("nesterov", "heavy-ball")]
    assert "size of {:g}, and heavy ball below {:g}.".format(*edges) in safer


def test_flat_region(lesson):
    (scene, claim), (faster, cost), (farther, stuck) = lesson("flat")
    plain, ball = paths(scene)
    assert f"at update {first(abs(ball) < 0.5)}." in claim
    assert f"from 4 to {plain[200]:.1f}." in claim

    ball = faster.compare()["heavy-ball"]
    assert f"at update {first(abs(ball.positions) < 0.5)}," in cost
    assert f"still {ball.losses[200]:.2g}." in cost
    assert f"only reached {paths(farther)[1][200]:.2f}." in stuck


def test_terminal_velocity(lesson):
    (scene, claim), (higher, twice), (frictionless, no_top) = lesson("terminal-velocity")
    plain, ball = map(np.diff, paths(scene))
    assert plain == pytest.approx(0.1)
    assert f"{ball[9]:.2f} after 10 updates and {ball[39]:.2f} after 40" in claim
    assert f"on its way to {theory.terminal_velocity(0.1, 0.9):g}:" in claim

    faster = np.diff(paths(higher)[1])
    assert f"Twice as high: {faster[-1]:.1g}." in twice
    assert first(faster > 1.8) == pytest.approx(2 * first(ball > 0.9), rel=0.1)
    assert f"to {np.diff(paths(frictionless)[1])[39]:g} after 40" in no_top


def test_ravine(lesson):
    (scene, claim), (larger, diverges), (round_bowl, no_help) = lesson("ravine")
    plain, ball = scene.compare().runs
    assert (plain.positions[1:, 1] * plain.positions[:-1, 1] < 0).all()
    assert f"with {-plain.positions[30, 0]:.2f} to go" in claim
    assert np.linalg.norm(ball.positions[30]) < 0.01

    plain, ball = larger.compare().runs
    assert plain.outcome == "diverged"
    assert ball.losses[-1] < 1e-3
    assert f"Above {theory.max_lr('gd', curvature=4)} " in diverges
    assert f"up to {theory.max_lr('heavy-ball', ball.momentum, 4):.3f}." in diverges

    plain, ball = (np.linalg.norm(run.positions, axis=1) for run in round_bowl.compare().runs)
    assert f"after {first(plain < 0.01)} updates" in no_help
    assert first(plain < 0.01) < first(ball < 0.01)


def test_saddle(lesson):
    (scene, claim), (on_ridge, never), (noisy, both_leave) = lesson("saddle")
    plain, ball = (first(abs(y) > 0.5) for y in paths(scene, axis=1))
    assert f"by update {ball}. Plain descent needs {plain}." in claim

    for run in on_ridge.compare().runs:
        assert not run.positions[:, 1].any()
        assert run.outcome == "saddle"
        assert f"the loss is {run.losses[-1]:g}." in never

    plain, ball = (first(abs(y) > 0.5) for y in paths(noisy, axis=1))
    assert f"by update {ball}, plain descent by {plain}." in both_leave


def test_local_minima(lesson):
    (scene, claim), (more, beyond), (lower, all_caught) = lesson("local-minima")
    plain, ball, nesterov = (path[-1] for path in paths(scene))
    assert f"descent is caught at {plain:.2f}." in claim
    assert f"and is caught at {nesterov:.2f}." in claim
    assert abs(ball) < 1e-6

    assert f"beyond it at {paths(more)[1][-1]:.2f}." in beyond
    for path in paths(lower):
        assert f"all three end at {path[-1]:.2f}." in all_caught


def test_overshoot(lesson):
    (scene, claim), (frictionless, _), (damped, _) = lesson("overshoot")
    ball, nesterov, restarted = scene.compare().runs
    assert f"still {ball.losses[60]:.2g}. Nesterov's is {nesterov.losses[60]:.2g}," in claim
    assert restarted.losses[60] < 1e-12

    ball, nesterov, restarted = (run.losses for run in frictionless.compare().runs)
    assert ball[-20:].max() > ball[0] / 2
    assert nesterov[-20:].max() < nesterov[0] / 10
    assert restarted[-1] < 1e-9

    ball = damped.compare()["heavy-ball"]
    assert ball.overshoots > 0
    assert ball.losses[-1] < 1e-6


def test_noise(lesson):
    (scene, claim), *experiments = lesson("noise")
    plain, ball = ensembles.seeds(scene).values()
    assert f"under {(ball < plain).sum()} of {len(ball)} seeds" in claim
    assert f"is {np.median(plain) / np.median(ball):.0f} times lower" in claim

    for scene, answer in experiments:
        plain, ball = ensembles.seeds(scene).values()
        assert f" {(ball < plain).sum()} of 50 seeds" in answer


def test_limit_cycle(lesson):
    (scene, claim), *experiments = lesson("limit-cycle")
    ball, nesterov = scene.compare().runs
    assert (ball.outcome, nesterov.outcome) == ("cycling", "converged")
    assert ball.positions[-4:-1, 0] == pytest.approx(np.array([792, -2208, 2592]) / 1225)
    assert "visits {:.4f}, {:.4f} and {:.4f} in turn".format(*ball.positions[-4:-1, 0]) in claim
    assert (ball.lr, ball.momentum) == pytest.approx(theory.optimal("heavy-ball", 1, 25)[:2])

    for scene, _ in experiments:
        assert scene.compare()["heavy-ball"].outcome == "converged"


def test_rare_features(lesson):
    (scene, claim), (larger, shakes), (full_batch, _) = lesson("rare-features")
    loss = scene.objective
    share = {feature.name: feature.share for feature in loss.data.features}
    text = LESSONS["rare-features"].text
    assert "synthetic" in text
    assert f"Only {share['mall_nearby']:.0%} of" in text
    assert f"{share['waterfront']:.1%} on the water" in text

    def learnt(trace):
        j = loss.coordinates.index("waterfront")
        return trace.weights[-1, j] / loss.best[j]

    plain, ball, adagrad = tables.traces(scene).values()
    assert f"AdaGrad has learnt {learnt(adagrad):.0%} " in claim
    assert f"descent has {learnt(plain):.0%}, and" in claim
    assert f"it has {learnt(ball):.0%} too" in claim

    bold = tables.traces(larger)["gd"]
    assert f"get to {learnt(bold):.0%}." in shakes
    assert f"is {bold.excess[-150:].mean() / plain.excess[-150:].mean():.0f} times" in shakes

    _, ball, adagrad = tables.traces(full_batch).values()
    assert [learnt(ball), learnt(adagrad)] == pytest.approx([1, 1], abs=1e-3)
