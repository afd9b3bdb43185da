"""What only a GPU shows of `sharpness`, `tune` and the monitor. Their other tests run there too."""

import copy
import math

import pytest
import torch
from torch import nn

from ravine.torch import SGD, Monitor, Muon, sharpness, tune
from ravine.torch.monitor import recorder
from tests.torch.devices import needs_gpu, never_waiting
from tests.torch.networks import everything, mse

pytestmark = needs_gpu


class Sequences(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.head = layer, nn.Linear(32, 1)

    def forward(self, x):
        h = self.layer(x)
        return self.head(h[0] if isinstance(h, tuple) else h).mean(1)


LAYERS = {
    "lstm": lambda: nn.LSTM(32, 32, 2, batch_first=True, dropout=0.2),
    "gru": lambda: nn.GRU(32, 32, batch_first=True),
    "attention": lambda: nn.TransformerEncoderLayer(32, 2, 64, 0.2, "gelu", batch_first=True),
    "convolution": lambda: nn.Sequential(
        nn.Conv1d(8, 64, 3, padding=1), nn.BatchNorm1d(64), nn.Tanh(), nn.Conv1d(64, 8, 1)
    ),
}
each_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


def sequences():
    return [(x, x.mean((1, 2))[:, None] * 16) for x in torch.randn(3, 16, 8, 32)]


def under_autocast(model, batch):
    with torch.autocast("cuda", torch.bfloat16):
        return mse(model(batch[0]).float(), batch[1])


@each_layer
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("precision", ["highest", "high"])
def test_the_sharpness_is_the_cpus_whatever_kernels_training_uses(layer, precision, request):
    model, batches = Sequences(layer()), sequences()
    expected = sharpness(copy.deepcopy(model), mse, batches)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(precision)
    before = everything(model.cuda())
    assert sharpness(model, mse, batches) == pytest.approx(expected, rel=3e-3)
    assert sharpness(model, under_autocast, batches) == pytest.approx(expected, rel=0.03)
    assert everything(model) == before
    model(batches[0][0].cuda())


def test_the_sharpness_of_a_bfloat16_model_with_flash_attention():
    model, batches = Sequences(LAYERS["attention"]()).bfloat16(), sequences()
    expected = sharpness(copy.deepcopy(model).float(), mse, batches)
    narrow = [(x.bfloat16(), y.bfloat16()) for x, y in batches]
    assert sharpness(model.cuda(), mse, narrow) == pytest.approx(expected, rel=0.03)


@each_layer
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("loss_fn", [lambda model, b: mse(model(b[0]), b[1]), under_autocast])
def test_tuning_leaves_no_trace_and_its_run_is_the_users(layer, loss_fn, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    model, batches = Sequences(layer()).cuda(), sequences()
    before = everything(model)
    plan = tune(model, loss_fn, batches, 30, progress=False)
    assert everything(model) == before
    optimizer, scheduler = plan.build(model)
    for x, y in batches * 10:
        optimizer.zero_grad()
        loss_fn(model, (x.cuda(), y.cuda())).backward()
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(plan.weights, model.state_dict(), check_device=False)


def test_tuning_holds_one_run_on_the_gpu_and_frees_it():
    model = nn.Sequential(*(nn.Linear(512, 512) for _ in range(8))).cuda()
    batches, size = [(x := torch.randn(8, 512), x)], 8 * 512 * 512 * 4
    mse(model(x.cuda()), x.cuda()).backward()  # cuBLAS keeps a workspace.
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    tune(model, mse, batches, 40, progress=False, method="adamw")
    assert torch.cuda.max_memory_allocated() - held < 5 * size
    assert torch.cuda.memory_allocated() - held < size / 8


WATCHED = {
    "sgd": lambda model: SGD(model.parameters(), 1e-4, 0.9, nesterov=True),
    "torch's sgd": lambda model: torch.optim.SGD(model.parameters(), 1e-4, 0.9, nesterov=True),
    "fused sgd": lambda model: torch.optim.SGD(model.parameters(), 1e-4, 0.9, fused=True),
    "fused adamw": lambda model: torch.optim.AdamW(model.parameters(), fused=True),
    "muon": lambda model: Muon(model, ns_precision="full"),
}
watched = pytest.mark.parametrize("make", WATCHED.values(), ids=WATCHED)
widths = pytest.mark.parametrize("width", [12, 12_000])


def layers(width):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 1))


@watched
@widths
def test_a_watched_step_never_waits_for_the_device(make, width, monkeypatch):
    def train():
        optimizer.zero_grad()
        (loss := model(torch.ones(2, 4, device="cuda")).sum()).backward()
        optimizer.step()
        monitor.record(loss)

    monkeypatch.setattr(recorder, "_LONGEST_WAIT", math.inf)
    model = layers(width).cuda()
    monitor = Monitor(optimizer := make(model), model)
    train()
    with never_waiting():
        for _ in range(5):
            train()
    assert monitor.history["step"] == [1, 2, 3, 4, 5, 6]


@watched
@widths
@pytest.mark.parametrize("first_layer", ["cuda", "cpu"])
def test_the_history_is_the_cpus_also_across_devices_and_after_a_move(make, width, first_layer):
    def history(places):
        model = layers(width)
        model[0].to(places[0]), model[2].to(places[1])
        monitor = Monitor(optimizer := make(model), model)
        for k in range(4):
            for p in model.parameters():
                p.grad = (torch.randn(p.shape) + k).to(p.device)
            optimizer.step()
            if k == 1 and isinstance(optimizer, SGD | Muon):
                model.to("cpu")
        return [monitor.history[name] for name in ("gradient_norm", "velocity_norm", "cosine")]

    torch.testing.assert_close(
        history([first_layer, "cuda"]), history(["cpu", "cpu"]), rtol=2e-3, atol=1e-5
    )
