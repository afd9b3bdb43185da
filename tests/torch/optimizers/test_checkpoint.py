import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.optim import lr_scheduler

from ravine.torch import SGD
from tests.torch.devices import on_each_device
from tests.torch.stepping import (
    NESTEROV,
    SAMPLES,
    assert_identical,
    assert_same,
    ones,
    params_of,
    step,
    step_together,
    through_a_file,
)

pytestmark = on_each_device


def resumed(make, optimizer, **options):
    other = make([p.detach().clone() for p in params_of(optimizer)], **options)
    other.load_state_dict(through_a_file(optimizer))
    return other


@pytest.mark.parametrize("convention", ["torch", "paper"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.complex64])
def test_training_resumes_exactly(path, dtype, convention):
    params = [ones(33, dtype=dtype), ones(2, dtype=dtype)]
    original = SGD(params, convention=convention, restart=True, **NESTEROV)
    step_together(original, times=4)
    params[1].grad = None
    original.param_groups[0]["lr"] = 0.03
    original.step()
    original.param_groups[0]["lr"] = 0.01
    other = resumed(SGD, original)
    with original.at_position(), other.at_position():
        assert_identical(original, other)
    step_together(original, other, times=4)
    assert_identical(original, other)


@pytest.mark.parametrize("convention", ["torch", "paper"])
def test_checkpoints_pass_to_torch_and_back(convention):
    ours = SGD([ones(33), ones(2, 3)], convention=convention, **NESTEROV)
    step_together(ours, times=3)
    theirs = resumed(torch.optim.SGD, ours)
    step_together(ours, theirs, times=3)
    back = resumed(SGD, theirs)
    back.set_last_step(NESTEROV["lr"])
    step_together(ours, theirs, back, times=3)
    assert_same(ours, theirs)
    assert_same(back, theirs)


HALVES = {"lr": 0.25, "momentum": 0.5, "nesterov": True}


def position(optimizer):
    with optimizer.at_position():
        return params_of(optimizer)[0].item()


@pytest.mark.parametrize("convention", ["torch", "paper"])
def test_a_step_size_edited_in_the_checkpoint_is_one_set_after_loading(convention):
    original = SGD([ones()], convention=convention, **HALVES)
    step(original)
    saved, edited = through_a_file(original), resumed(SGD, original)
    saved["param_groups"][0]["lr"] = original.param_groups[0]["lr"] = 0.025
    edited.load_state_dict(saved)
    assert position(edited) == 0.75
    step_together(original, edited, times=2)
    assert_identical(original, edited)


def after_steps_of_torchs(lr):
    """Ravine moves at 0.5, and torch at 0.25. The group's lr then ends as given."""
    ours = SGD([ones()], **{**HALVES, "lr": 0.5})
    step(ours, gradient=0)
    ours.param_groups[0]["lr"] = 0.25
    theirs = resumed(torch.optim.SGD, ours)
    step(theirs)
    theirs.param_groups[0]["lr"] = lr
    return theirs


def after_a_drop(schedule):
    theirs = torch.optim.SGD([ones()], **HALVES)
    step(theirs)
    if schedule is lr_scheduler.StepLR:
        schedule(theirs, 1, 0.5).step()
    else:
        plateau = schedule(theirs, factor=0.5, patience=0)
        plateau.step(1), plateau.step(1)
    assert theirs.param_groups[0]["lr"] == 0.125
    return theirs


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    "source",
    [
        lambda: after_steps_of_torchs(0.25),
        lambda: after_steps_of_torchs(0.5),
        lambda: after_a_drop(lr_scheduler.StepLR),
        lambda: after_a_drop(lr_scheduler.ReduceLROnPlateau),
    ],
)
def test_the_size_of_a_step_that_torch_took_is_never_guessed(source):
    """Each source's last step went from 1 to the position 0.75, at lr 0.25."""
    told, stepped = (resumed(SGD, source()) for _ in range(2))
    (p,), group = params_of(told), told.param_groups[0]
    group["convention"], lr = "paper", group["lr"]
    for refused in (
        lambda: position(told),
        lambda: step(told),
        lambda: position(resumed(SGD, told)),
    ):
        with pytest.raises(ValueError, match=r"parameter 0 of group 0.*set_last_step"):
            refused()
    assert p.item() == 0.625
    told.set_last_step(0.25)
    assert position(told) == 0.75
    step(told)
    assert position(told) == 0.75 - 0.5 * 0.25 - lr
    step(stepped)
    assert position(stepped) == 0.625 - lr


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_sample_that_torch_has_trained_on_is_not_trusted(version):
    theirs = torch.optim.SGD([ones(1), ones(1)])
    theirs.load_state_dict(torch.load(SAMPLES / f"checkpoint-{version}.pt"))
    step(theirs)
    with pytest.raises(ValueError, match="set_last_step"):
        position(resumed(SGD, theirs))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.complex64], ids=str)
def test_odd_shapes_and_strides_keep_their_last_step(dtype):
    memory = torch.ones(4, 6, dtype=dtype)
    views = [memory[0, :1:2], memory[1:, 1::2].t(), memory[:0], memory[0, 5]]
    ours = SGD(views, **HALVES)
    step(ours)
    assert position(ours) == position(resumed(SGD, ours)) == 0.75


def test_a_checkpoint_that_torch_only_passed_on_still_knows_its_step():
    ours = SGD([ones()], **HALVES)
    step(ours)
    ours.param_groups[0]["lr"] = 0.025
    assert position(resumed(SGD, resumed(torch.optim.SGD, ours))) == 0.75


def test_a_parameter_that_has_sat_out_since_torchs_steps_is_still_unknown():
    theirs = torch.optim.SGD([ones(), ones()], **HALVES)
    step(theirs)
    ours = resumed(SGD, theirs)
    params_of(ours)[0].grad = torch.ones(())
    ours.step()
    with pytest.raises(ValueError, match="parameter 1 of group 0"):
        position(resumed(SGD, ours))


def test_a_state_dict_that_training_has_run_on_from_is_not_trusted():
    optimizer = SGD([ones()], **HALVES)
    step(optimizer)
    live = optimizer.state_dict()
    optimizer.param_groups[0]["lr"] = 0.125
    step(optimizer)
    optimizer.load_state_dict(live)
    with pytest.raises(ValueError, match="set_last_step"):
        position(optimizer)


@pytest.mark.parametrize("lr", [-1, "0.1", [0.1, 0.2]])
def test_a_bad_last_step_is_refused(lr):
    with pytest.raises(ValueError, match=r"lr|one for each"):
        SGD([ones()], **HALVES).set_last_step(lr)


def test_a_checkpoint_from_torch_keeps_ravines_options_and_gains_float32_momentum():
    theirs = torch.optim.SGD([ones(3, dtype=torch.bfloat16)], lr=0.25, momentum=0.5)
    step(theirs)
    ours = resumed(SGD, theirs, convention="paper", restart=True)
    ours.set_last_step(0.25)
    step(ours)
    group = ours.param_groups[0]
    assert (group["convention"], group["restart"]) == ("paper", True)
    assert group["params"][0].tolist() == [0.375] * 3
    assert ours.state[group["params"][0]]["momentum_buffer"].dtype == torch.float32


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_sample_of_each_format(version):
    """Two steps of the worked example, in float32 and bfloat16, with lr then cut to 0.025."""
    params = [torch.tensor([0.65625], dtype=dtype) for dtype in (torch.float32, torch.bfloat16)]
    optimizer = SGD(params)
    optimizer.load_state_dict(torch.load(SAMPLES / f"checkpoint-{version}.pt"))
    with optimizer.at_position():
        assert [p.item() for p in params] == [0.9375, 0.9375]
    step(optimizer, gradient=0.65625)
    with optimizer.at_position():
        assert params[0].item() == pytest.approx(0.65625 * (1 - 0.025))
    assert params[0].item() == pytest.approx(0.65625 - 0.25 * 0.5625 - 1.5 * 0.025 * 0.65625)
    assert optimizer.state_dict()["param_groups"][0]["ravine_format"] == 2


@pytest.mark.parametrize("make", [SGD, torch.optim.SGD])
def test_loaded_state_is_a_copy(path, make):
    p = ones()
    a, b = make([p], lr=0.1, momentum=0.9), SGD([ones()])
    step(a)
    b.load_state_dict(a.state_dict())
    step(b)
    assert a.state[p]["momentum_buffer"].item() == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s["state"][0].update(momentum_buffer=torch.ones(8)), r"'bias'.*\(8,\).*\(4,\)"),
        (lambda s: s["state"][0].update(momentum_buffer=torch.ones(1)), r"'bias'.*\(1,\)"),
        (lambda s: s["state"][0].update(momentum_buffer=torch.ones(2, 2)), r"'bias'.*\(2, 2\)"),
        (lambda s: s["param_groups"][0].update(lr=-1.0), "lr in parameter group 0"),
        (lambda s: s["param_groups"][0].update(ravine_format=3), "format 3"),
        (lambda s: s["param_groups"][0]["params"].append(1), "doesn't match the size"),
        (lambda s: s["param_groups"].clear(), "number of parameter groups"),
        (lambda s: s.update(torch.optim.Adam([ones(4)]).state_dict()), "not from SGD"),
        (lambda s: s.update(torch.optim.RMSprop([ones(4)]).state_dict()), "not from SGD"),
        (lambda s: s.pop("state"), "no optimizer's state_dict"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_whole(damage, message):
    optimizer = SGD([("bias", ones(4))], **NESTEROV)
    step(optimizer)
    untouched, saved = resumed(SGD, optimizer), through_a_file(optimizer)
    damage(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    step_together(optimizer, untouched)
    assert_identical(optimizer, untouched)


def test_a_users_hooks_see_the_whole_checkpoint_and_may_repair_it():
    large, p = SGD([ones(8)], **NESTEROV), ones(4)
    step(large)
    small, seen = SGD([p]), []

    def prune(_, saved):
        state = {0: {"momentum_buffer": saved["state"][0]["momentum_buffer"][:4], "note": "pruned"}}
        return {**saved, "state": state}

    small.register_load_state_dict_pre_hook(prune)
    small.register_load_state_dict_post_hook(lambda o: seen.append(o.state[p]["note"]))
    small.load_state_dict(large.state_dict())
    assert seen == ["pruned"]
    assert small.state[p]["momentum_buffer"].tolist() == pytest.approx([1.01] * 4)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("convention", ["torch", "paper"])
def test_a_distributed_checkpoint_that_torch_wrote(tmp_path, convention):
    """Loading one begins with a step at lr 0, which is not the checkpoint's last step."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    options = {"lr": 0.25, "momentum": 0.5, "nesterov": True}
    theirs = torch.optim.SGD(model.parameters(), **options)
    step(theirs)
    dcp.save(get_optimizer_state_dict(model, theirs), checkpoint_id=tmp_path)
    theirs.zero_grad()

    ours = SGD(model.parameters(), convention=convention, **options)
    saved = get_optimizer_state_dict(model, ours)
    planner = dcp.DefaultLoadPlanner(allow_partial_load=True)
    dcp.load(saved, checkpoint_id=tmp_path, planner=planner)
    set_optimizer_state_dict(model, ours, saved)
    with pytest.raises(ValueError, match="set_last_step"):
        position(ours)
    ours.set_last_step(0.25)
    assert position(ours) == 0.75
    step(ours)
    assert model.weight.item() == 0.1875


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("flatten", [False, True])
def test_a_distributed_checkpoint_keeps_the_last_step(tmp_path, flatten):
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    options = StateDictOptions(flatten_optimizer_state_dict=flatten)
    before, after = (SGD(model.parameters(), convention="paper", **HALVES) for _ in range(2))
    step(before)
    before.zero_grad()
    before.param_groups[0]["lr"] = 0.025
    dcp.save(get_optimizer_state_dict(model, before, options=options), checkpoint_id=tmp_path)
    saved = get_optimizer_state_dict(model, after, options=options)
    dcp.load(saved, checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, after, saved, options=options)
    assert position(after) == 0.75
