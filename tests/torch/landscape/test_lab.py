"""A user's model in the lab."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from playwright.sync_api import expect

import ravine
from ravine.torch import objective
from tests.lab.driving import LAPTOP, box, button, chromium, watched_page
from tests.torch.landscape.models import cnn
from tests.torch.networks import everything


def test_the_lab_works_only_in_its_turns_and_saves_a_replay(tmp_path):
    model, loss_fn, batches = cnn()
    threads, replies = set(), []
    model.register_forward_hook(lambda *_: threads.add(threading.current_thread()))
    before = everything(model)
    loss = objective(model, loss_fn, batches, validation=batches[:1], sample=1)
    loss.snapshot_count = 3
    lab = ravine.Lab(loss, methods=["gd", "muon"], lr=0.05, steps=8)
    lab.send = replies.append
    lab._on_request(None, {"id": "a", "kind": "code", "request": json.dumps(lab.scenario)}, None)
    while "reply" not in replies[-1]:
        assert everything(model) == before
        lab._on_request(None, {"id": "a"}, None)
    assert threads == {threading.current_thread()}

    run, names = ravine.run(loss, method="gd", lr=0.05, steps=8), {"objective": loss}
    exec("8".join(json.loads(replies[-1]["reply"])["answer"]["gd"]["Ravine"]), names)
    np.testing.assert_array_equal(names["run"].losses, run.losses)
    lab.save(tmp_path / "replay.html")
    assert everything(model) == before
    assert (tmp_path / "replay.html").stat().st_size < 1_000_000

    with chromium() as browser, watched_page(browser, **LAPTOP) as page:
        page.goto((tmp_path / "replay.html").as_uri())
        expect(page.locator(".picture .ground path").first).to_be_attached()
        expect(page.locator(".tally [data-method=gd] td").first).to_have_text("40")  # 2/η
        box(page, "Updates").fill("5")
        _, shown, _ = run.losses
        expect(page.locator(".legend [data-method=gd]")).to_contain_text(f"loss {shown:.3g}")
        expect(page.locator(".legend [data-method=gd]")).to_contain_text("as of update 2")
        button(page, "3D").click()
        expect(page.locator(".picture canvas")).to_be_visible()
        expect(page.locator(".picture .series")).to_have_count(4)


def test_a_request_from_a_subshell_waits_for_the_cell_to_end():
    async def kernel():
        lab, answered_on = ravine.Lab(objective(*cnn()), methods=["gd"], lr=0.05, steps=1), []
        lab.send = lambda _: answered_on.append(threading.current_thread())
        message = {"id": "a", "kind": "runs", "request": json.dumps(lab.scenario)}
        subshell = threading.Thread(target=lab._on_request, args=(None, message, None))
        subshell.start()
        subshell.join()
        assert not answered_on
        await asyncio.sleep(0)  # The cell ends.
        assert answered_on == [threading.current_thread()]

    with ThreadPoolExecutor(1) as thread:  # Playwright may have a loop on this one.
        thread.submit(asyncio.run, kernel()).result()
