"""Links, downloads and the replay."""

import base64
import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import ravine
from tests.lab.driving import box, button, go_to, linked, position, run_question, settled, slider

SAMPLES = Path(__file__).parent / "samples"


def download(page, title):
    with page.expect_download() as started:
        page.get_by_role("button", name=title).click()
    return started.value


def test_reload_and_back(visit):
    page = visit()
    box(page, "Updates").fill("2")
    box(page, "Momentum").fill("0.25")
    expect(position(page, "heavy-ball")).to_have_text("1")
    page.reload()
    expect(position(page, "heavy-ball")).to_have_text("1")
    go_to(page, "Saddle")
    expect(page.get_by_role("heading", level=1)).to_have_text("Leaving a saddle")
    page.go_back()
    expect(box(page, "Momentum")).to_have_value("0.25")
    page.go_forward()
    expect(page.get_by_role("heading", level=1)).to_have_text("Leaving a saddle")


def test_a_stored_link_of_version_1_opens(visit):
    page = visit((SAMPLES / "link-v1.txt").read_text().strip().removeprefix("#"))
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(box(page, "Curvature")).to_have_value("2")
    expect(position(page, "heavy-ball")).to_have_text("0")
    expect(position(page, "nesterov")).to_have_text("0.9375")


def test_the_figure_the_table_and_the_code(visit):
    page = visit("updates=2")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(page, "Take away").click()

    texts = list(ElementTree.parse(download(page, "Figure (SVG)").path()).getroot().itertext())
    assert {"Nesterov 0.9375", "Heavy ball: η = 0.25, μ = 0.5"} <= set(texts)
    pixels = imread(download(page, "Figure (PNG)").path(), format="png")[..., :3]
    assert (np.abs(255 * pixels - [0xD5, 0x5E, 0]).max(axis=2) < 2).sum() > 1000

    with download(page, "Table (CSV)").path().open() as file:
        rows = [row for row in csv.DictReader(file) if row["step"] == "2"]
    assert [row["position_x"] for row in rows] == ["0.875", "0.9375"]

    button(page, "PyTorch").click()
    button(page, "Copy code").click()
    expect(page.get_by_role("dialog")).to_contain_text("Copied.")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "torch.optim.SGD([p], lr=0.25, momentum=0.5, nesterov=True)" in copied


def test_a_replay_needs_no_python(visit, tmp_path):
    page = visit("lesson=local-minima")
    button(page, "Take away").click()
    download(page, "Replay (HTML)").save_as(tmp_path / "replay.html")

    page.context.set_offline(True)
    page.goto((tmp_path / "replay.html").as_uri())
    settled(page)
    expect(position(page, "nesterov")).to_have_text("2.99")
    expect(page.get_by_role("img", name="Map of basins")).to_contain_text("20% end in the deepest")
    slider(page, "Updates").press("Home")
    expect(position(page, "nesterov")).to_have_text("7.5")


def test_text_in_a_replay_stays_text(page, tmp_path):
    name = "</script><script>document.title='ran'</script><!--"
    bowl = ravine.Objective(lambda x: x @ x, lambda x: 2 * x, name=name, coordinates=[name])
    ravine.Lab(bowl, start=1, steps=3).save(tmp_path / "replay.html")
    page.goto((tmp_path / "replay.html").as_uri())
    settled(page)
    expect(page.locator(".picture")).to_contain_text("</script><script>")
    assert page.title() == "Explore any loss · Ravine"


def test_a_tables_figure_has_its_whole_caption_and_its_contours(visit):
    page = visit("lesson=table&seed=7&batch_size=16")
    page.set_viewport_size({"width": 390, "height": 800})
    settled(page)
    on_screen = imread(io.BytesIO(page.locator(".picture").screenshot()), format="png")[..., :3]
    button(page, "Take away").click()
    saved = imread(download(page, "Figure (PNG)").path(), format="png")[..., :3]
    svg = download(page, "Figure (SVG)").path().read_text()

    def inked(pixels):
        """How far the lines dip below the ground on both sides, along the top of the picture."""
        grey = pixels[25:90, 100:-20].mean(axis=2)
        return np.maximum(np.minimum(grey[:, :-4], grey[:, 4:]) - grey[:, 2:-2], 0).sum()

    shrunk = saved.reshape(len(saved) // 3, 3, -1, 3, 3).mean(axis=(1, 3))
    assert inked(shrunk) > 0.75 * inked(on_screen) > 0
    page.set_content(svg)
    lines = page.locator("svg > text")
    assert "batches of 16, seed 7, after 600 updates" in " ".join(lines.all_text_contents())
    assert max(line.bounding_box()["width"] for line in lines.all()) < on_screen.shape[1] - 9


@pytest.mark.late
def test_a_refused_run_is_not_saved(page, visit, address):
    rows = np.random.default_rng(0).integers(2, size=(6000, 2))
    data = "a,y\n" + "".join(f"{a},{y}\n" for a, y in rows)
    upload = {"name": "long.csv", "base64": base64.b64encode(data.encode()).decode()}
    file = page.request.post(f"{address}api/file", data=upload).json()["answer"]
    visit(f'table={{"file":"{file}","target":"y"}}&steps=5')
    box(page, "Updates").fill("20000")
    button(page, "Take away").click()
    expect(page.get_by_role("dialog")).to_contain_text("There is nothing to take away")
    expect(page.get_by_role("button", name="Figure (PNG)")).to_have_count(0)
    assert page.request.post(f"{address}api/replay", data=linked(page)).status == 400


@pytest.mark.phone
def test_a_replay_runs_its_questions_and_its_code_follows_updates(page, tmp_path, ask):
    ravine.Lab(lesson="flat", momentum=0.5).save(tmp_path / "replay.html")
    page.goto((tmp_path / "replay.html").as_uri())
    settled(page)
    saved = position(page, "heavy-ball").text_content()
    expect(slider(page, "Momentum")).to_have_count(0)

    page.emulate_media(reduced_motion="reduce")
    (lesson,) = (lesson for lesson in ask("catalog")["lessons"] if lesson["name"] == "flat")
    for index, experiment in enumerate(lesson["experiments"]):
        run_question(page, index)
        settings = {"lesson": "flat", **experiment["change"]}
        (ball,) = (run for run in ask("runs", **settings) if run["method"] == "heavy-ball")
        row = experiment["change"].get("updates", -1)
        expect(position(page, "heavy-ball")).to_have_attribute(
            "value", re.compile(f"{ball['positions'][0][row]:.6f}"[:-1].rstrip("0."))
        )
    button(page, "Reset").tap()
    expect(position(page, "heavy-ball")).to_have_text(saved)
    box(page, "Updates").fill("3")
    button(page, "Take away").tap()
    expect(page.get_by_role("group", name="Code")).to_contain_text("updates = 3\n")


def save_panel(panel, form):
    button(panel, "Save this panel").click()
    with panel.page.expect_download() as started:
        button(panel, form).click()
    return started.value


def test_every_panel_saves_what_it_shows(visit):
    page = visit("lesson=explore")
    for panel in page.locator(".panel").all():
        svg = ElementTree.parse(save_panel(panel, "SVG").path()).getroot()
        assert not svg.findall(".//{*}foreignObject")
        texts = {*svg.itertext()}
        assert {panel.locator("h2").inner_text(), "Nesterov: η = 0.002, μ = 0.9"} <= texts
        assert {*" ".join(panel.locator("td").all_inner_texts()).split()} <= texts
        assert "SVG" not in texts

    maps = page.locator(".panel", has_text="Stability maps")
    file = save_panel(maps, "PNG")
    assert file.suggested_filename == "ravine-explore-stability-maps.png"
    shown = imread(io.BytesIO(maps.screenshot()), format="png")[60:, :, :3]
    saved = imread(file.path(), format="png")[181::3, 1::3, :3]
    rows, columns = np.minimum(shown.shape, saved.shape)[:2]
    differences = np.abs(shown[:rows, :columns] - saved[:rows, :columns])
    assert differences.mean() < 0.35 * (1 - shown).mean()
