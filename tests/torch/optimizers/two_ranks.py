"""What each rank does for test_shards.py, which judges what they saw."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

from ravine.torch import SGD, Monitor, Muon

STEPS, SAVED_AT = 12, 5


def build(wrap=lambda model: model, dtype=torch.float64, muon=False):
    """Rows of 5 and 1 split unevenly, and leave one rank an empty shard."""
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)).to(dtype))
    if muon:
        return model, Muon(model, weight_decay=0.01, muon="*2.weight")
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
        optimizer.param_groups[0]["lr"] = 0.2 / (1 + step / 40)
        optimizer.zero_grad()
        (model(x[rows]) - x[rows, :1].sin()).square().mean().backward()
        optimizer.step()
        if not getattr(optimizer, "statistics", None):
            continue
        seen["statistics"].append(tuple(optimizer.statistics))
        if step % 4 == 0:
            with torch.no_grad():
                model(x)
                with optimizer.at_position():
                    seen["at_position"].append(model(x))
    whole = (p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters())
    return {**seen, "params": [p.detach() for p in whole]}


def interrupted(dtype, rows, folder, muon):
    model, optimizer = build(sharded, dtype, muon)
    train(model, optimizer, range(SAVED_AT), rows)
    dcp.save(dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=folder)
    model, optimizer = build(sharded, dtype, muon)
    saved = dict(zip("mo", get_state_dict(model, optimizer), strict=True))
    dcp.load(saved, checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=saved["m"], optim_state_dict=saved["o"])
    return train(model, optimizer, range(SAVED_AT, STEPS), rows)


def monitored(wrap=lambda model: model, rows=slice(None)):
    """The columns that are exact however the model is divided."""
    columns = []
    for kind in (SGD, torch.optim.SGD, torch.optim.RMSprop):
        model, _ = build(wrap)
        monitor = Monitor(optimizer := kind(model.parameters(), momentum=0.5, weight_decay=0.01))
        train(model, optimizer, range(1, 4), rows)
        names = ["gradient_norm"] + ["velocity_norm", "cosine"] * (kind is not torch.optim.RMSprop)
        columns += [monitor.history[name] for name in names]
    return columns


def outcome(action):
    try:
        action()
    except ValueError as error:
        return str(error)
    return "ran"


def hidden_shards(wrapper):
    """What happens under the wrappers that hand an optimizer one rank's part."""
    from torch.distributed.optim import ZeroRedundancyOptimizer

    def make(**options):
        model, _ = build()
        options = {"lr": 0.1, "momentum": 0.9, "nesterov": True, **options}
        if wrapper == "zero":
            optimizer = ZeroRedundancyOptimizer(model.parameters(), SGD, **options)
            return nn.parallel.DistributedDataParallel(model), optimizer, optimizer.optim
        cpu = torch.device("cpu")
        model = FullyShardedDataParallel(model, device_id=cpu, use_orig_params=wrapper == "views")
        return model, *[SGD(model.parameters(), **options)] * 2

    model, optimizer, inner = make()
    Monitor(optimizer)
    model(torch.ones(2, 4, dtype=torch.float64)).sum().backward()
    seen = {"plain": outcome(optimizer.step), "position": outcome(inner.at_position().__enter__)}
    inner.track_statistics = True
    seen |= {"statistics": outcome(inner.step), "restart": outcome(lambda: make(restart=True))}
    return seen if wrapper == "zero" else {**seen, "muon": outcome(lambda: Muon(model))}


def main(folder):
    rows = slice(dist.get_rank(), None, 2)
    results = {}
    for muon, prefix in ((False, ""), (True, "muon ")):
        ddp = build(nn.parallel.DistributedDataParallel, muon=muon)
        results[f"{prefix}ddp"] = train(*ddp, range(STEPS), rows)
        for name, dtype in ((f"{prefix}fsdp", torch.float64), (f"{prefix}fsdp-16", torch.bfloat16)):
            results[name] = train(*build(sharded, dtype, muon), range(STEPS), rows)
            results[f"{name} resumed"] = interrupted(dtype, rows, folder / name, muon)
    results["monitor"] = monitored(sharded, rows)
    results["hidden"] = [hidden_shards(wrapper) for wrapper in ("zero", "flat", "views")]
    return results
