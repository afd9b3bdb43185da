"""Against the real libraries. They take seconds to import, so only this file does."""

import copy

import lightning
import pytest
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

from ravine.torch import Monitor, tune
from ravine.torch.integrations import lightning as for_lightning
from ravine.torch.integrations import transformers as for_trainer
from tests.torch import devices
from tests.torch.devices import models_on_each_device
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


def fit(module, folder, checkpoint=None, **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator=devices.current, default_root_dir=folder, **quiet, **arguments
    )
    held_out = DataLoader(TensorDataset(*data(seed=1)), batch_size=96)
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


RECIPES = pytest.mark.parametrize(
    "recipe", [{"method": "muon"}, {"method": "nesterov", "max_grad_norm": 0.1, "accumulate": 2}]
)


@RECIPES
def test_lightning_trains_a_plan_to_its_weights(recipe, tmp_path):
    plan = tune(module := Regression(), None, LOADER, 60, progress=False, **recipe)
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


@RECIPES
def test_trainer_trains_a_plan_to_its_weights(recipe, tmp_path):
    plan = tune(language_model(), None, DataLoader(TEXTS, 4), 30, progress=False, **recipe)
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
