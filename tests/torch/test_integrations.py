"""Against the real libraries. They take seconds to import, so only this file does."""

import copy
import gc
import json
import subprocess
import sys

import lightning
import pytest
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, OnExceptionCheckpoint
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter
from transformers.trainer_jit_checkpoint import JITCheckpointCallback

from ravine.torch import Monitor, tune
from ravine.torch.integrations import lightning as for_lightning
from ravine.torch.integrations import transformers as for_trainer
from tests.torch import devices
from tests.torch.devices import cpu_only, models_on_each_device
from tests.torch.monitor.loops import BATCHES, OPTIMIZERS, watched
from tests.torch.networks import data, loss_on, mse, network, placed

pytestmark = [
    models_on_each_device,
    pytest.mark.filterwarnings("ignore:.*(num_workers|pin_memory|LeafSpec)"),
]
LOADER = DataLoader(TensorDataset(*data()), batch_size=8)


@pytest.fixture(autouse=True)
def _accelerate_forgets_its_device():
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(autouse=True)
def _no_full_collections(monkeypatch):
    """Trainer starts each run with one, which takes longer than these runs do."""
    monkeypatch.setattr(gc, "collect", lambda *_: 0)


def means(values, size):
    return [part.mean().item() for part in torch.tensor(values).split(size)]


def assert_trained_as_planned(model, plan, predict=lambda model: model(TOKENS).logits):
    """By predictions, since Adam moves a weight that has no effect by its rounding errors."""
    trained = predict(model.cpu())
    model.load_state_dict(plan.weights)
    torch.testing.assert_close(trained, predict(model), rtol=1e-3, atol=1e-3)


def test_tensorboard_gets_every_step_and_the_verdict_as_the_run_goes(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        monitor = watched(lambda model: OPTIMIZERS["adamw"](model, 0), 70, writer=writer)
        writer.flush()
        events = EventAccumulator(str(tmp_path)).Reload()
        assert len(events.Scalars("ravine/loss")) >= 8
        monitor.record_validation(0.5)
    events.Reload()
    assert [event.value for event in events.Scalars("ravine/loss")] == monitor.history["loss"]
    assert [(e.step, e.value) for e in events.Scalars("ravine/validation_loss")] == [(70, 0.5)]
    written = [event.value for event in events.Scalars("ravine_layers/gradient_norm/2.weight")]
    assert written == pytest.approx(monitor.layers["gradient_norm"][1::2])
    assert [e.step for e in events.Scalars("ravine_layers/update_ratio/0.weight")][:2] == [1, 10]
    [text] = events.Tensors("ravine/verdict/text_summary")
    assert b"not being trained" in text.tensor_proto.string_val[0]


def test_accelerates_wrapper_counts_only_real_steps(device):
    accelerator, losses = Accelerator(gradient_accumulation_steps=3, cpu=device == "cpu"), []
    model = network()
    model, optimizer = accelerator.prepare(model, OPTIMIZERS["adamw"](model))
    monitor = Monitor(optimizer, model)
    for batch in BATCHES:
        with accelerator.accumulate(model):
            accelerator.backward(loss := loss_on(model, batch))
            monitor.record(loss)
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
    assert monitor.history["loss"] == pytest.approx(means(losses, 3))


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.losses, self.held_out = network(), [], []

    def training_step(self, batch, batch_idx):
        loss = mse(self.net(batch[0]), batch[1])
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", loss := mse(self.net(batch[0]), batch[1]))
        self.held_out.append(loss.item())

    def configure_optimizers(self):
        return OPTIMIZERS["adamw"](self)


def fit(module, folder, checkpoint=None, held_out=None, **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator=devices.current, default_root_dir=folder, **quiet, **arguments
    )
    held_out = held_out or DataLoader(TensorDataset(*data(seed=1)), batch_size=96)
    trainer.fit(module, LOADER, held_out, ckpt_path=checkpoint)
    return trainer


def test_lightning_gives_the_true_losses_and_resumes(tmp_path):
    """An epoch is 12 batches, so its last update has only 2."""
    module, first = Regression(), for_lightning.MonitorCallback()
    trainer = fit(module, tmp_path, callbacks=[first], max_epochs=1, accumulate_grad_batches=5)
    assert first.monitor.history["loss"] == pytest.approx(means(module.losses, 5))

    second, saved = for_lightning.MonitorCallback(), trainer.checkpoint_callback.best_model_path
    with pytest.warns(UserWarning, match="exists and is not empty"):
        fit(module, tmp_path, saved, callbacks=[second], max_epochs=2, accumulate_grad_batches=5)
    history = second.monitor.history
    expected = means(module.losses[:12], 5) + means(module.losses[12:], 5)
    assert history["loss"] == pytest.approx(expected)
    # The sanity check is not among them.
    assert history["validation_loss"][2::3] == pytest.approx([module.held_out[i] for i in (1, -1)])


RESUMING = pytest.mark.filterwarnings("ignore:.*(resuming from|Be aware|not empty|ckpt_path)")


def resumed_history(folder, checkpoint, **arguments):
    callback = for_lightning.MonitorCallback()
    arguments |= {"callbacks": [callback], "enable_checkpointing": False}
    trainer = fit(Regression(), folder, checkpoint, **arguments)
    assert callback.monitor.history["step"] == list(range(1, trainer.global_step + 1))
    return callback.monitor.history


@RESUMING
@pytest.mark.parametrize(
    "hook",
    ["on_train_batch_start", "on_before_backward", "on_train_batch_end", "on_validation_end"],
)
def test_lightnings_checkpoint_after_an_exception_has_every_step(hook, tmp_path):
    def crash(trainer, *_):
        if trainer.global_step == 4:
            raise MemoryError

    module, arguments = Regression(), {"max_steps": 6, "accumulate_grad_batches": 3}
    callbacks = [LambdaCallback(**{hook: crash}), OnExceptionCheckpoint(tmp_path, "crash")]
    with pytest.raises(MemoryError):
        fit(module, tmp_path, callbacks=[*callbacks, for_lightning.MonitorCallback()], **arguments)
    history = resumed_history(tmp_path, tmp_path / "crash.ckpt", **arguments)
    assert history["loss"][:4] == pytest.approx(means(module.losses[:12], 3))
    if hook == "on_validation_end":
        assert history["validation_loss"][3] == pytest.approx(module.held_out[-1])


@RESUMING
def test_lightning_interrupted_just_after_a_step_has_no_divided_loss(tmp_path):
    class Interrupted(Regression):
        def optimizer_step(self, *arguments):
            super().optimizer_step(*arguments)
            raise MemoryError

    module, callback = Interrupted(), for_lightning.MonitorCallback()
    with pytest.raises(MemoryError):
        fit(module, tmp_path, callbacks=[callback], accumulate_grad_batches=3, max_steps=6)
    assert callback.monitor.history["loss"] == pytest.approx(means(module.losses[:2], 2))


@RESUMING
def test_lightnings_checkpoints_in_mid_epoch_and_after_validating_an_earlier_one(tmp_path):
    module = Regression()
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=5, save_top_k=-1)
    trainer = fit(module, tmp_path, callbacks=[saver, for_lightning.MonitorCallback()], max_steps=7)
    trainer.validate(module, LOADER, ckpt_path=tmp_path / "step=5.ckpt", verbose=False)
    trainer.save_checkpoint(tmp_path / "step=7.ckpt")
    for steps in (5, 7):
        history = resumed_history(tmp_path, tmp_path / f"step={steps}.ckpt", max_steps=9)
        assert history["loss"][:steps] == pytest.approx(module.losses[:steps])


def stop(verdict):
    raise FloatingPointError(verdict.kind)


def test_a_verdict_that_raises_spoils_no_checkpoint_of_lightnings(tmp_path):
    """The verdict is first worked out in the save at step 18, and raised in the step after."""

    class Still(Regression):
        def configure_optimizers(self):
            return OPTIMIZERS["adamw"](self, 0)

    callbacks = [
        ModelCheckpoint(tmp_path, "last", every_n_train_steps=18, save_on_exception=False),
        for_lightning.MonitorCallback(on_verdict=stop),
    ]
    with pytest.raises(FloatingPointError, match="not-moving"):
        fit(Still(), tmp_path, callbacks=callbacks, max_steps=40, limit_val_batches=0)
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == callbacks[1].monitor.steps == 18


def test_lightnings_schedule_by_epoch_is_named(tmp_path):
    class Mistaken(Regression):
        def configure_optimizers(self):
            optimizer = OPTIMIZERS["adamw"](self)
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 48)]

    callback = for_lightning.MonitorCallback()
    fit(Mistaken(), tmp_path, callbacks=[callback], max_epochs=4)
    assert callback.monitor.report().kinds == {"schedule-too-slow"}


def test_lightnings_manual_optimization_is_watched(tmp_path):
    class Manual(Regression):
        def training_step(self, batch, batch_idx):
            self.manual_backward(loss := super().training_step(batch, batch_idx))
            self.optimizers().step()
            return loss

    module, callback = Manual(), for_lightning.MonitorCallback()
    module.automatic_optimization = False
    fit(module, tmp_path, callbacks=[callback], max_epochs=1)
    assert callback.monitor.history["loss"] == pytest.approx(module.losses)
    assert "no-zero-grad" in callback.monitor.report().kinds


FORKED = """
import gc
gc.disable()  # The libraries make millions of objects as they load.
import sys, lightning, torch
from torch.utils.tensorboard import SummaryWriter
from ravine.torch.integrations.lightning import MonitorCallback

class Still(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD([self.layer.weight], lr=0)

with SummaryWriter(sys.argv[1]) as writer:
    callback = MonitorCallback(writer=writer)
    lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", barebones=True, max_steps=12,
        callbacks=[callback],
    ).fit(Still(), torch.utils.data.DataLoader(torch.ones(24, 4)))
print(callback.monitor.report(), callback.monitor.layers["step"])
gc.freeze()  # Or they would all be visited at exit.
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@cpu_only
def test_lightnings_forked_ranks_leave_a_report_and_their_events(tmp_path):
    """In a process of its own, since autograd refuses a fork once it has run."""
    command = [sys.executable, "-c", FORKED, str(tmp_path)]
    output = subprocess.check_output(command, text=True, timeout=240, cwd=tmp_path)
    assert "After 12 steps:\n- The weights are not being trained" in output
    assert "layer.bias should be trained: not in this optimizer" in output
    assert "[1, 10]" in output
    assert len(EventAccumulator(str(tmp_path)).Reload().Scalars("ravine/loss")) == 12


def test_lightnings_first_loader_is_the_held_out_one_and_a_wrong_name_is_told(tmp_path, caplog):
    class Several(Regression):
        def validation_step(self, batch, batch_idx, dataloader_idx):
            self.log("val_loss", 1.0 + dataloader_idx)

    for name in "val_loss", "valid":
        assert "no held-out loss" not in caplog.text
        callback = for_lightning.MonitorCallback(validation=name)
        fit(Several(), tmp_path, None, [LOADER] * 2, callbacks=[callback], fast_dev_run=True)
        assert (callback.monitor.history["validation_loss"] == [1]) == (name == "val_loss")
    assert "measured val_loss/dataloader_idx_0, val_loss/dataloader_idx_1" in caplog.text


RECIPES = pytest.mark.parametrize(
    "recipe", [{"method": "muon"}, {"method": "nesterov", "max_grad_norm": 0.1, "accumulate": 2}]
)


@RECIPES
def test_lightning_trains_a_plan_to_its_weights(recipe, tmp_path):
    plan = tune(module := Regression(), None, LOADER, 60, progress=False, **recipe)
    module.configure_optimizers = lambda: for_lightning.optimizers(plan, module)
    fit(module, tmp_path, **for_lightning.arguments(plan))
    assert_trained_as_planned(module, plan, lambda module: module.net(data()[0]))


class Skipping(Regression):
    """Skips batches, reads its optimizer, and weights its loss by the step count."""

    def training_step(self, batch, index):
        self.log("lr", self.optimizers().param_groups[0]["lr"])
        self.log("wrapped", self.optimizers().optimizer.param_groups[0]["lr"])
        self.log("scheduled", self.lr_schedulers().get_last_lr()[0])
        self.log("trainer's", self.trainer.optimizers[0].param_groups[0]["lr"])
        if index % 3 == 0:
            return None
        weight = 1 + self.global_step / 30 + self.current_epoch / 10
        return weight * mse(self.net(batch[0]), batch[1])


@pytest.mark.filterwarnings("ignore:`training_step` returned `None`")
def test_a_training_step_may_skip_batches_and_read_its_trainer(tmp_path):
    plan = tune(module := Skipping(), None, LOADER, 30, validation=LOADER, progress=False)
    with pytest.raises(RuntimeError, match="not attached"):
        _ = module.trainer
    module.configure_optimizers = lambda: for_lightning.optimizers(plan, module)
    fit(module, tmp_path, **for_lightning.arguments(plan))
    assert_trained_as_planned(module, plan, lambda module: module.net(data()[0]))


TOKENS = (torch.arange(12) * torch.randint(1, 4, (48, 1), generator=torch.manual_seed(0))) % 16
TEXTS = [{"input_ids": row, "labels": row} for row in TOKENS]


def language_model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "n_positions": 12, "n_embd": 8, "n_layer": 1, "n_head": 1}
    plain = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop", "bos_token_id"], 0)
    config = transformers.GPT2Config(**sizes, **plain, eos_token_id=0)
    return placed(transformers.GPT2LMHeadModel(config))


def make_trainer(model, folder, arguments, **options):
    quiet = {"report_to": "none", "disable_tqdm": True, "logging_steps": 1}
    quiet["use_cpu"] = devices.current == "cpu"
    arguments = {
        "per_device_train_batch_size": 4,
        "train_sampling_strategy": "sequential",
    } | arguments
    arguments = transformers.TrainingArguments(str(folder), **quiet, **arguments)
    return transformers.Trainer(
        model, arguments, train_dataset=TEXTS, eval_dataset=TEXTS[:8], **options
    )


def own_loss(outputs, labels, num_items_in_batch):
    return outputs.logits.square().sum() / num_items_in_batch


@pytest.mark.parametrize(
    ("options", "restore"), [({}, False), ({"compute_loss_func": own_loss}, True)]
)
def test_trainer_gives_the_losses_that_it_logs_and_resumes(options, restore, tmp_path):
    arguments = {"max_steps": 6, "gradient_accumulation_steps": 5, "save_steps": 4}
    arguments |= {"eval_strategy": "steps", "eval_steps": 3}
    arguments |= {"restore_callback_states_from_checkpoint": restore}
    for checkpoint in None, str(tmp_path / "checkpoint-4"):
        trainer = make_trainer(language_model(), tmp_path, arguments, **options)
        trainer.add_callback(callback := for_trainer.MonitorCallback(trainer))
        trainer.train(resume_from_checkpoint=checkpoint)
        history, logs = callback.monitor.history, copy.deepcopy(trainer.state.log_history)
        assert history["step"] == [1, 2, 3, 4, 5, 6]
        assert history["loss"] == pytest.approx(
            [log["loss"] for log in logs if "loss" in log], 1e-4
        )
        held_out = [log["eval_loss"] for log in logs if "eval_loss" in log]
        assert history["validation_loss"][2::3] == held_out
    trainer.evaluate(TEXTS[8:12])
    assert callback.monitor.history["validation_loss"][-1] == held_out[-1]


@pytest.mark.parametrize(
    ("best", "options", "chosen"),
    [(None, {}, "a"), ("b_loss", {}, "b"), ("a_loss", {"validation": "eval_b_loss"}, "b")],
)
def test_trainer_with_a_dict_of_evaluation_sets(best, options, chosen, tmp_path):
    arguments = {"max_steps": 1, "eval_strategy": "steps", "metric_for_best_model": best}
    trainer = make_trainer(language_model(), tmp_path, arguments | {"save_strategy": "no"})
    trainer.eval_dataset = {
        "a": TEXTS[:2],
        "b": [{"input_ids": TOKENS[0] * 0, "labels": TOKENS[0]}],
    }
    trainer.add_callback(callback := for_trainer.MonitorCallback(trainer, **options))
    trainer.train()
    logged = {key: value for log in trainer.state.log_history for key, value in log.items()}
    assert logged["eval_a_loss"] != logged["eval_b_loss"]
    assert callback.monitor.history["validation_loss"] == [logged[f"eval_{chosen}_loss"]]


def linear_trainer(folder, **arguments):
    class Linear(torch.nn.Linear):
        def forward(self, input_ids, labels):
            return {"loss": super().forward(input_ids / 16).square().mean()}

    torch.manual_seed(0)
    trainer = make_trainer(placed(Linear(12, 1)), folder, arguments)
    trainer.add_callback(callback := for_trainer.MonitorCallback(trainer))
    return trainer, callback


def at_step(step, event, action):
    """A callback that acts once in that event, when so many steps are done."""

    def handle(self, args, state, control, **_):
        if state.global_step == step:
            action()

    return type("AtStep", (transformers.TrainerCallback,), {event: handle})()


@pytest.mark.parametrize(
    "event", ["on_step_begin", "on_pre_optimizer_step", "on_step_end", "on_epoch_end"]
)
def test_trainers_checkpoint_on_sigterm_has_every_step(event, tmp_path):
    """The signal sets this flag some seconds later, and Trainer looks at it in these events."""
    arguments = {"max_steps": 14, "save_steps": 5, "enable_jit_checkpoint": True}
    trainer, first = linear_trainer(tmp_path, **arguments)
    callbacks = trainer.callback_handler.callbacks
    (manager,) = (c.jit_manager for c in callbacks if isinstance(c, JITCheckpointCallback))
    callbacks.insert(0, at_step(12, event, lambda: setattr(manager, "is_checkpoint_requested", 1)))
    trainer.train()

    trainer, second = linear_trainer(tmp_path, **arguments)
    trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-12"))
    assert second.monitor.history["step"] == list(range(1, 15))
    assert second.monitor.history["loss"][:12] == first.monitor.history["loss"][:12]


def test_trainers_state_is_whole_after_an_exception_at_the_end_and_on_request(tmp_path):
    def saved_steps(folder):
        state = json.loads((folder / "trainer_state.json").read_text())
        return state["stateful_callbacks"]["ravine.MonitorCallback"]["monitor"]["steps"]

    def ask_to_save():
        trainer.control.should_save = True

    trainer, _ = linear_trainer(tmp_path, max_steps=7, save_strategy="no")
    trainer.add_callback(at_step(3, "on_step_end", ask_to_save))
    trainer.add_callback(crash := at_step(5, "on_step_begin", lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    trainer.save_state()
    assert (saved_steps(tmp_path / "checkpoint-3"), saved_steps(tmp_path)) == (3, 5)
    trainer.remove_callback(crash)
    trainer.train(resume_from_checkpoint=True)
    trainer.save_state()
    assert saved_steps(tmp_path) == 7


@RECIPES
def test_trainer_trains_a_plan_to_its_weights(recipe, tmp_path):
    plan = tune(
        language_model(), None, DataLoader(TEXTS, 4), 30, budget=2, progress=False, **recipe
    )
    model, arguments = language_model(), for_trainer.arguments(plan) | {"save_steps": 20}
    make_trainer(model, tmp_path, arguments, optimizers=plan.build(model)).train()
    assert_trained_as_planned(model, plan)
    model = language_model()
    trainer = make_trainer(model, tmp_path, arguments, optimizers=plan.build(model))
    trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-20"))
    assert_trained_as_planned(model, plan)


def test_mistakes_with_the_callbacks_are_explained():
    with pytest.raises(ValueError, match=r"MonitorCallback\(trainer\)"):
        for_trainer.MonitorCallback()
    with pytest.raises(TypeError, match="writter"):
        for_lightning.MonitorCallback(writter=None)
    with pytest.raises(RuntimeError, match="until training starts"):
        for_lightning.MonitorCallback().monitor.report()
