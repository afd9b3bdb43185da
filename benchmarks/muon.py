"""Times `ravine.torch.Muon` beside torch's, interleaved in one run.

    python -m benchmarks.muon [steps] [avx2] [training]

float32 weights, two threads. Every time is a median. torch's side is `torch.optim.Muon`, with
`AdamW(fused=True)` beside it for a whole model.
"""

import os
import subprocess
import sys
from functools import partial

import torch
from torch import nn

import ravine.torch
from benchmarks.optimizer import interleaved, main, row, stepper

TORCHS = partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw")
# Width, and the number of blocks.
SIZES = {64: 4, 128: 4, 256: 4, 512: 1, 768: 1}


def ravines(params):
    return ravine.torch.Muon([{"params": params, "algorithm": "muon"}], weight_decay=0.1)


def steps(sizes=SIZES):
    row("a transformer's matrices", "torch ms", "ravine ms", "vs torch")
    for width, blocks in sizes.items():
        shapes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
        makers = {"torch": TORCHS, "ravine": ravines}
        actions = {name: stepper(make, shapes * blocks) for name, make in makers.items()}
        ms = interleaved(actions, seconds=2, least=3)
        label = f"width {width}, {4 * blocks} matrices"
        row(label, *(f"{ms[name]:.1f}" for name in makers), f"{ms['torch'] / ms['ravine']:.2f}×")


def avx2():
    """As on a processor without bfloat16. torch takes minutes there on the wider shapes."""
    print("held to AVX2:", flush=True)
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    code = "import torch, benchmarks.muon as b; torch.set_num_threads(2); b.steps({64: 4, 128: 2})"
    subprocess.run([sys.executable, "-c", code], env=os.environ | limits, check=True)


def transformer(width):
    blocks = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
        for _ in range(4)
    ]
    return nn.Sequential(nn.Embedding(256, width), *blocks, nn.Linear(width, 256))


def glued(model):
    named, split = dict(model.named_parameters()), ravine.torch.optimizers.muon_split(model)
    rest = torch.optim.AdamW([named[name] for name in split.adamw], fused=True)
    return [TORCHS([named[name] for name in split.muon]), rest]


def trainer(make, width):
    model, tokens = transformer(width), torch.randint(256, (16, 64))
    optimizers = make(model)

    def train():
        model.zero_grad()
        nn.functional.cross_entropy(model(tokens).mT, tokens.roll(1)).backward()
        for optimizer in optimizers:
            optimizer.step()

    return train


def training():
    makers = {
        "AdamW": lambda model: [torch.optim.AdamW(model.parameters(), fused=True)],
        "torch": glued,
        "ravine": lambda model: [ravine.torch.Muon(model)],
    }
    row("whole step, 1,024 tokens", *(f"{name} ms" for name in makers), "vs torch", "÷ AdamW")
    for width in (64, 256):
        ms = interleaved({name: trainer(make, width) for name, make in makers.items()}, seconds=3)
        ratios = ms["torch"] / ms["ravine"], ms["ravine"] / ms["AdamW"]
        times = (f"{ms[name]:.1f}" for name in makers)
        row(f"width {width}, 4 blocks", *times, *(f"{ratio:.2f}×" for ratio in ratios))


if __name__ == "__main__":
    main(steps, avx2, training)
