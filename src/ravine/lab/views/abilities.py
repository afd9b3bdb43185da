"""What a loss can do, so that the page never has to ask what it is."""

from typing import TypedDict

from ravine.lab.model.scene import Scene
from ravine.lab.views import needs
from ravine.wording import number


class Target(TypedDict):
    """In the form of a lesson's milestone."""

    label: str
    of: str
    below: float | None
    above: float | None


class FreePage(TypedDict):
    """What takes the place of Explore's own text and panels."""

    text: list[str]
    beside: list[str]
    below: list[str]
    milestone: Target | None


class Abilities(TypedDict):
    shows_coordinates: bool
    """If not, its paths cannot be drawn directly, and its answers come a piece at a time."""
    tunes_each_method: bool
    """Whether its step sizes are tuned, and it takes no start, noise or schedule."""
    draws_start: bool
    """Whether the seed decides where it starts."""
    example_count: int | None
    """Of the examples that it takes in batches."""
    has_matrices: bool
    """Whether it suits the methods that work on weight matrices."""
    has_snapshots: bool
    """Whether its runs are scored at only a few updates. Its main picture is then the plane."""
    page: FreePage | None


def abilities(scene: Scene) -> Abilities:
    loss = scene.objective
    return {
        "shows_coordinates": loss.shows_coordinates,
        "tunes_each_method": scene.tunes_each_method,
        "draws_start": scene.scenario.start is None and needs.RANDOM_STARTS.is_met(scene),
        "example_count": loss.example_count,
        "has_matrices": loss.matrices is not None,
        "has_snapshots": loss.snapshot_count is not None,
        "page": free_page(scene),
    }


def free_page(scene: Scene) -> FreePage | None:
    """Explore's own panels draw coordinates, so a loss that shows none gets others."""
    if scene.objective.shows_coordinates:
        return None
    beside = ["methods", "held-out" if needs.HELD_OUT_LOSS.is_met(scene) else "loss"]
    if needs.HELD_OUT_ACCURACY.is_met(scene):
        beside.append("accuracy")
    below = ["plane", "curvature", "starts", "maps"]
    if not needs.RANDOM_STARTS.is_met(scene):
        below.remove("starts")
    if scene.objective.snapshot_count:
        # Its main picture is the plane, and a map would take 56 whole trainings.
        below = [panel for panel in below if panel not in ("plane", "maps")]
    milestone: Target | None = None
    if (target := scene.objective.preset.target) is not None:
        milestone = {
            "label": f"below {number(target)}",
            "of": "loss",
            "below": target,
            "above": None,
        }
    return {"text": [scene.introduction], "beside": beside, "below": below, "milestone": milestone}
