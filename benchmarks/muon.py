"""Times `ravine.torch.Muon` beside torch's, interleaved in one run.

    python -m benchmarks.muon [steps] [avx2] [training]

float32 weights, on a GPU if there is one and otherwise on two threads. Every time is a median.
torch's side is `torch.optim.Muon`, with `AdamW(fused=True)` beside it for a whole model.
"""

import os
import subprocess
import sys
from functools import partial

import torch

import ravine.torch
from benchmarks.held_out_tasks import GPT, MixedPrecisionGPT
from benchmarks.optimizer import interleaved, main, row, stepper
from benchmarks.runs import DEVICE, ON_GPU
from benchmarks.tasks import token_loss

TORCHS = partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw")
# Width, and the number of blocks.
SIZES = {64: 4, 128: 4, 256: 4, 512: 1, 768: 1}
# Width, blocks and sequences of 256 tokens.
MODELS = [(64, 4, 4), (256, 4, 4)]
if ON_GPU:
    SIZES = {256: 6, 512: 8, 768: 12, 1024: 24, 2048: 8}
    MODELS = [(384, 6, 64), (768, 12, 128)]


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
        row(label, *(f"{ms[name]:.2f}" for name in makers), f"{ms['torch'] / ms['ravine']:.2f}×")


def avx2():
    """As on a processor without bfloat16. torch takes minutes there on the wider shapes."""
    print("held to AVX2:", flush=True)
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    code = "import torch, benchmarks.muon as b; torch.set_num_threads(2); b.steps({64: 4, 128: 2})"
    subprocess.run([sys.executable, "-c", code], env=os.environ | limits, check=True)


def glued(model):
    named, split = dict(model.named_parameters()), ravine.torch.optimizers.muon_split(model)
    rest = torch.optim.AdamW([named[name] for name in split.adamw], fused=True)
    return [TORCHS([named[name] for name in split.muon]), rest]


def trainer(make, width, blocks, sequences):
    with torch.device(DEVICE):
        model = (MixedPrecisionGPT if ON_GPU else GPT)(256, width, 256, blocks, tied=False)
        tokens = torch.randint(256, (sequences, 256))
    optimizers = make(model)

    def train():
        model.zero_grad()
        token_loss(model(tokens), tokens.roll(1)).backward()
        for optimizer in optimizers:
            optimizer.step()

    return train


def training():
    makers = {
        "AdamW": lambda model: [torch.optim.AdamW(model.parameters(), fused=True)],
        "torch": glued,
        "ravine": lambda model: [ravine.torch.Muon(model)],
    }
    row("whole step of a GPT", *(f"{name} ms" for name in makers), "vs torch", "÷ AdamW")
    for size in MODELS:
        actions = {name: trainer(make, *size) for name, make in makers.items()}
        ms = interleaved(actions, seconds=3, least=3)
        ratios = ms["torch"] / ms["ravine"], ms["ravine"] / ms["AdamW"]
        times = (f"{ms[name]:.1f}" for name in makers)
        label = f"{size[1]} × {size[0]}, {256 * size[2]:,} tokens"
        row(label, *times, *(f"{ratio:.2f}×" for ratio in ratios))


if __name__ == "__main__":
    main(steps, *[avx2] * (not ON_GPU), training)
