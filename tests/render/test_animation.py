import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import ravine

pytestmark = pytest.mark.filterwarnings("error")


def test_each_frame_gives_its_step_and_the_losses_at_it(tmp_path, monkeypatch):
    drawn, frames, draw = [], [], Text.draw
    monkeypatch.setattr(
        Text, "draw", lambda text, to: drawn.append(text.get_text()) or draw(text, to)
    )
    runs = ravine.compare(methods=["heavy-ball", "nesterov"], steps=3)
    runs.plot(tmp_path / "a.gif", progress=lambda *_: frames.append({*drawn[-3:]}))
    # At x = 7/8 and 15/16.
    assert frames[2] == {"step 2 of 3", "Heavy ball\nloss 0.383", "Nesterov\nloss 0.439"}
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == len(frames) == 4


@pytest.mark.parametrize(("panels", "steps"), [(None, 12), ("surface", 3), ("loss", 0)])
def test_the_last_frame_is_the_figure_drawn_afresh(tmp_path, panels, steps):
    figure = ravine.compare("ravine", steps=steps).plot(tmp_path / "a.gif", panels=panels)
    figure.set_layout_engine("none")
    figure.canvas.draw()
    with Image.open(tmp_path / "a.gif") as animation:
        animation.seek(steps)
        last = np.array(animation.convert("RGB"), dtype=int)
    errors = np.abs(last - np.array(figure.canvas.buffer_rgba())[..., :3]).max(axis=2)
    assert errors.mean() < 1
    assert (errors > 60).mean() < 2e-4
