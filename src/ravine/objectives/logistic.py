"""The two functions of a log loss. They work in place, since fits and sweeps wait for them."""

import numpy as np

from ravine.objectives.objective import Floats


def sigmoid(z: Floats) -> Floats:
    """Overwrites z. Call it under `np.errstate`."""
    np.exp(np.negative(z, out=z), out=z)
    z += 1
    return np.reciprocal(z, out=z)


def softplus(z: Floats) -> Floats:
    """ln(1 + eᶻ)."""
    result: Floats = np.copysign(z, -1.0)
    np.log1p(np.exp(result, out=result), out=result)
    result += np.maximum(z, 0)
    return result
