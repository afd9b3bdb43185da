"""Muon's program for PyTorch. It needs a model with layers, where the others take one vector."""

from ravine.lab.scene import Scene
from ravine.lab.views.code.optimizers import Settings
from ravine.lab.views.code.problems import network_call

_ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU", "sigmoid": "Sigmoid"}
_PROGRAM = """
model = nn.Sequential()
for layer in map(torch.tensor, net.layers.split(net.start)):
    linear = nn.Linear(layer.shape[1] - 1, len(layer))
    linear.load_state_dict({{"weight": layer[:, :-1], "bias": layer[:, -1]}})
    model.extend([linear, nn.{activation}()])
del model[-1]
x, y = map(torch.tensor, net.training)
held_out_x, held_out_y = map(torch.tensor, net.held_out)


def loss(x, y):
    return nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y)


optimizer = Muon(model, {settings})
for step in range(updates):
    rows = {rows}
    optimizer.zero_grad()
    loss(x[rows], y[rows]).backward()
    optimizer.step()
print("loss", loss(x, y).item())
print("held-out loss", loss(held_out_x, held_out_y).item())
print("held-out accuracy", ((model(held_out_x)[:, 0] > 0) == held_out_y).double().mean().item())"""


def program(scene: Scene, settings: Settings, count: str) -> list[str]:
    """Nothing under a schedule or noise, which Ravine's own program follows."""
    s, size = scene.scenario, scene.problem.batch_size
    if not s.network or s.noise or any(isinstance(value, list) for value in settings.values()):
        return []
    return [
        "import ravine\nimport torch\nfrom ravine.torch import Muon\nfrom torch import nn\n",
        "torch.set_default_dtype(torch.float64)",
        count,
        *network_call(scene),
        _PROGRAM.format(
            activation=_ACTIVATIONS[s.network.activation],
            settings=", ".join(f"{name}={value}" for name, value in settings.items()),
            rows=f"net.batch(step, {size}, seed={s.seed})" if size else "...",
        ),
    ]
