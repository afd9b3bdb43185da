"""Run by test_shards.py under torchrun. Each rank saves what it saw, for the test to judge."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard

from ravine.torch import SGD

STEPS, SAVED_AT = 30, 11


def build(wrap=lambda model: model, dtype=torch.float64):
    """Rows of 5 and 1 split unevenly, and leave one rank an empty shard."""
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)).to(dtype))
    options = {"nesterov": True, "restart": True, "convention": "paper", "track_statistics": True}
    return model, SGD(model.parameters(), momentum=0.9, weight_decay=0.01, **options)


def sharded(model):
    mesh = dist.init_device_mesh("cpu", (2,))
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(model, optimizer, steps, rows=slice(None)):
    x = torch.randn(16, 4, generator=torch.Generator().manual_seed(1))
    x = x.to(next(model.parameters()).dtype)
    seen = {"statistics": [], "at_position": []}
    for step in steps:
        optimizer.param_groups[0]["lr"] = 0.1 / (1 + step / 40)
        optimizer.zero_grad()
        (model(x[rows]) - x[rows, :1].sin()).square().mean().backward()
        optimizer.step()
        seen["statistics"].append(tuple(optimizer.statistics))
        if step % 4 == 0:
            with torch.no_grad():
                model(x)
                with optimizer.at_position():
                    seen["at_position"].append(model(x))
    whole = (p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters())
    return {**seen, "params": [p.detach() for p in whole]}


def interrupted(dtype, rows, folder):
    model, optimizer = build(sharded, dtype)
    train(model, optimizer, range(SAVED_AT), rows)
    dcp.save(dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=folder)
    model, optimizer = build(sharded, dtype)
    saved = dict(zip("mo", get_state_dict(model, optimizer), strict=True))
    dcp.load(saved, checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=saved["m"], optim_state_dict=saved["o"])
    return train(model, optimizer, range(SAVED_AT, STEPS), rows)


def main(folder):
    dist.init_process_group("gloo")
    rows = slice(dist.get_rank(), None, 2)
    results = {"ddp": train(*build(nn.parallel.DistributedDataParallel), range(STEPS), rows)}
    for name, dtype in (("fsdp", torch.float64), ("fsdp-16", torch.bfloat16)):
        results[name] = train(*build(sharded, dtype), range(STEPS), rows)
        results[f"{name} resumed"] = interrupted(dtype, rows, folder / name)
    torch.save(results, folder / f"rank{dist.get_rank()}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
