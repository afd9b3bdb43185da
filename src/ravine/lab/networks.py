"""Between a scenario's `network` and the loss that it stands for."""

from functools import lru_cache
from typing import Any

from ravine import rules
from ravine.lab.scenario import NETWORK, Draft, NetworkChoice
from ravine.objectives.network import Network, network
from ravine.objectives.network.data import SHAPES
from ravine.objectives.network.defaults import TARGET
from ravine.objectives.network.layers import ACTIVATIONS

STEPS = 300

PAGE: dict[str, Any] = {
    "text": [
        "Each method trains the same network from the same first weights. Change its data and "
        "layers, and then tune the step sizes, so that the race is fair."
    ],
    "beside": ["methods", "held-out", "accuracy"],
    "below": ["plane", "curvature", "starts", "maps"],
    "milestone": {"label": f"below {TARGET}", "of": "loss", "below": TARGET},
}
"""What takes the place of Explore's own text and panels."""
CATALOG = {
    "data": list(SHAPES),
    "activations": list(ACTIVATIONS),
    "methods": [name for name in rules.NETWORK_RULES if name not in rules.RULES],
    "page": PAGE,
}


@lru_cache(maxsize=8)
def built(choice: NetworkChoice, seed: int) -> Network:
    return network(**choice.model_dump(), seed=seed)


def naming(net: Network) -> dict[str, object]:
    choice = {
        "data": net.name,
        "hidden": [units for units, _ in net.layers.shapes[:-1]],
        "activation": net.layers.activation,
        "label_noise": net.label_noise,
        "points": len(net.training.labels),
        "data_seed": net.data_seed,
    }
    return {"objective": NETWORK, "network": choice, "seed": net.seed}


def completed(draft: Draft) -> Draft:
    """The seed draws the first weights, so `start`, `axes` and `view` only hold their places."""
    choice = draft.network or NetworkChoice()
    chosen = "batch_size" in draft.model_fields_set
    return draft.model_copy(
        update={
            "network": choice,
            "batch_size": draft.batch_size if chosen else choice.points,
            "steps": draft.steps or max(STEPS, draft.updates or 0),
            "start": [0.0, 0.0],
            "axes": [0, 1],
            "view": ((-1.0, 1.0), (-1.0, 1.0)),
        }
    )
