import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator

from ravine.engine.triangles import Triangles


def test_between_the_points_the_shares_are_those_of_scipys_triangles():
    random = np.random.default_rng(0)
    points, places = random.uniform(-1, 1, (60, 2)), random.uniform(-0.6, 0.6, (200, 2))
    expected = LinearNDInterpolator(points, np.eye(60))(places)
    assert Triangles(points).shares(places) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "points",
    [
        [[0, 0]],
        [[x / 50, 0] for x in range(50)],
        [[x / 8, y / 8] for x in range(8) for y in range(8)],
    ],
    ids=["one", "a line", "a lattice"],
)
def test_a_place_beyond_the_points_gets_the_near_side_of_their_outline(points):
    points = np.array(points, float)
    places = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    shares = Triangles(points).shares(places)
    assert shares.min() > -1e-9
    nearest = places.clip(points.min(axis=0), points.max(axis=0))
    misses = np.linalg.norm(shares @ points - nearest, axis=1)
    assert (misses <= 0.2 * np.linalg.norm(places - nearest, axis=1) + 1e-3).all()
