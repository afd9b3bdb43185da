"""A plan as source code. Only Muon needs Ravine, since torch's own takes no whole model."""

from ravine.torch.tuning.methods import ADAMW, MUON, Method
from ravine.torch.tuning.recipe import Recipe, Schedule, keywords


def write(recipe: Recipe, schedule: Schedule, method: Method, lr: float, momentum: float) -> str:
    kind = {MUON: "Muon", ADAMW: "torch.optim.AdamW"}.get(method, "torch.optim.SGD")
    settings = {"lr": lr, **keywords(method, momentum)}
    lines = ["import torch", *["from ravine.torch import Muon"] * (method == MUON), ""]
    first, *others = recipe.groups
    if not others and first.positions == tuple(range(len(recipe.shapes))):
        params = "model" if method == MUON else "model.parameters()"
        # AdamW's own default is not 0.
        if first.weight_decay or method == ADAMW:
            settings["weight_decay"] = first.weight_decay
    else:
        params = "groups"
        lines += ["parameters = list(model.parameters())", "groups = ["]
        for group in recipe.param_groups(method, lr):
            members = f"[parameters[i] for i in {group.pop('params')}]"
            rest = ", ".join(f'"{key}": {value!r}' for key, value in group.items())
            lines.append(f'    {{"params": {members}, {rest}}},')
        lines.append("]")
    arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    factor = f"(step + 1) / {schedule.warmup}, ({schedule.steps} - step) / {schedule.decay}"
    lines += [
        f"optimizer = {kind}({params}, {arguments})",
        "scheduler = torch.optim.lr_scheduler.LambdaLR(",
        f"    optimizer, lambda step: max(0, min(1, {factor}))",
        ")",
    ]
    when = "each batch"
    if (count := recipe.accumulate) > 1:
        when = f"every {count} batches, each with (loss / {count}).backward()"
    lines.append(f"# After {when}:")
    if recipe.max_grad_norm:
        lines.append(
            f"#   torch.nn.utils.clip_grad_norm_(model.parameters(), {recipe.max_grad_norm})"
        )
    return "\n".join([*lines, "#   optimizer.step(); scheduler.step(); optimizer.zero_grad()"])
