"""The user's model as a function of one vector: borrowed, scored on a sample, and trained."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ravine.objectives.objective import Floats
from ravine.torch.hessian import switch_off_dropout
from ravine.torch.lightning_step import Moment
from ravine.torch.snapshot import DataState, RandomState, Snapshot, borrowed, saved_state
from ravine.torch.task import TrainingTask, one_pass
from ravine.torch.tuning.batch_stream import BatchStream

# One lock for all models, since they share the global random generators.
_BORROWING = RLock()
# A larger buffer that training leaves alone is a table, such as a mask, and no snapshot needs it.
_SMALL_BUFFER = 10_000
_MOST_SKIPPED = 1000


class Scored(NamedTuple):
    """A batch of a sample."""

    place: int
    """In its epoch."""
    data: Any
    weight: float


Sample = Sequence[Scored]


class FlatModel:
    """A point holds the trainable weights one after another, and after them perhaps the buffers.

    Without those it gets the buffers that the model was given with. Nothing that the user does to
    the model afterwards changes that, or the start.
    """

    def __init__(self, task: TrainingTask, batches: Iterable[Any], sample_size: int) -> None:
        self.task, self.batches = task, batches
        self.size = sum(weight.numel() for weight in task.trainable)
        is_double = any(weight.dtype == torch.float64 for weight in task.trainable)
        self.precision = np.dtype(np.float64 if is_double else np.float32)
        with _BORROWING, borrowed(task.reachable, task.device) as self.started_loaders:
            # As in `tune`: a model in eval mode is trained, but a layer in eval mode is meant so.
            if not task.model.training:
                task.model.train()
            self.given_data = DataState(task.device, task.reachable)
            self.given = Snapshot(task.reachable, without=task.trainable)
            self.start = self.joined(task.trainable)
            before = self._buffers_that_can_be_blended()
            self.sample = self.draw_sample("batches", batches, sample_size)
            self.buffer_names = [
                name
                for name, value in before.items()
                if (now := task.model.get_buffer(name)).shape == value.shape
                and (value.numel() <= _SMALL_BUFFER or not torch.equal(now, value))
            ]
            self.given_buffers = self.joined([before[name] for name in self.buffer_names])

    def _buffers_that_can_be_blended(self) -> dict[str, Tensor]:
        saved = self.task.model.state_dict()
        return {
            name: buffer.clone()
            for name, buffer in self.task.model.named_buffers()
            if name in saved and buffer.is_floating_point() and buffer.isfinite().all()
        }

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Inside, the model is as it was given, ready to `load`. After, as the user left it."""
        with _BORROWING, borrowed(self.task.reachable, self.task.device, self.given):
            self.given.restore()
            yield

    def draw_sample(self, name: str, batches: Iterable[Any], size: int) -> Sample:
        """Held-out data is often sorted by class, so the sample is spread over it, and over a list.
        Of a loader for training, or a stream, it is the first batches."""
        places: Sequence[int] = range(size)
        if isinstance(batches, Sequence) or name == "validation":
            with contextlib.suppress(TypeError, NotImplementedError):  # A stream has no length.
                count = len(batches) or 1  # type: ignore[arg-type]
                places = np.linspace(0, count - 1, min(size, count)).round().astype(int).tolist()
        self.given_data.restore_seeded()
        sample = []
        for place, data in enumerate(itertools.islice(one_pass(name, batches), places[-1] + 1)):
            if place in places and (weight := self.task.evaluate(data, place).weight):
                sample.append(Scored(place, data, weight))
        if not sample:
            raise ValueError(
                f"{name} has nothing to score: its batches are skipped or all padding."
            )
        return sample

    def joined(self, tensors: Sequence[Tensor]) -> Floats:
        vector = np.empty(sum(tensor.numel() for tensor in tensors), self.precision)
        for part, tensor in zip(_cut(vector, tensors), tensors, strict=True):
            part.copy_(tensor.detach().to_dense())
        return vector

    @property
    def buffers(self) -> list[Tensor]:
        """Looked up afresh, since a forward pass may rebind one."""
        return [self.task.model.get_buffer(name) for name in self.buffer_names]

    def load(self, point: Floats) -> None:
        if len(point) not in (self.size, self.size + len(self.given_buffers)):
            raise ValueError(f"This model has {self.size:,} weights to train, not {len(point):,}.")
        write(self.task.trainable, point[: self.size])
        write(self.buffers, point[self.size :] if len(point) > self.size else self.given_buffers)

    def take_gradient(self) -> Floats:
        weights = self.task.trainable
        gradient = self.joined([torch.zeros_like(p) if p.grad is None else p.grad for p in weights])
        for leaf in self.task.reachable.leaves:
            leaf.grad = None
        return gradient

    def losses(self, points: Floats, sample: Sample, held_out: bool = False) -> Floats:
        """The mean at each column. Dropout is off, and held-out data is scored in eval mode."""
        losses = []
        with self.borrowed(), torch.set_grad_enabled(self.task.may_differentiate):
            switch_off_dropout(self.task.reachable.modules)
            if held_out:
                self.task.model.eval()
            for point in points.T:
                losses.append(sum(term.item() for term in self._terms(point, sample)))
        return np.array(losses)

    def gradients(self, points: Floats) -> Floats:
        """Of the loss on the training sample."""
        gradients = []
        with self.borrowed():
            switch_off_dropout(self.task.reachable.modules)
            for point in points.T:
                for term in self._terms(point, self.sample):
                    term.backward()  # type: ignore[no-untyped-call]
                gradients.append(self.take_gradient())
        return np.column_stack(gradients)

    def _terms(self, point: Floats, sample: Sample) -> Iterator[Tensor]:
        """Each batch's part of the mean."""
        self.load(point)
        self.given_data.restore_seeded()
        whole = sum(batch.weight for batch in sample)
        for place, data, weight in sample:
            if (loss := self.task.loss(data, place)) is not None:
                yield loss.to(torch.promote_types(loss.dtype, torch.float32)) * (weight / whole)


def write(tensors: Sequence[Tensor], vector: Floats) -> None:
    # torch takes no array that is read-only, or that runs backwards.
    parts = _cut(np.require(vector, requirements=["C", "W"]), tensors)
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.data.copy_(part)  # Through `.data`, so that a graph the user holds stays valid.


def _cut(vector: Floats, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Views of the vector, in the tensors' shapes."""
    parts = torch.split(torch.from_numpy(vector), [tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


class Training:
    """One run's batches, random state and buffers. The model is handed back between its pieces."""

    def __init__(self, model: FlatModel, seed: int, steps: int) -> None:
        self.model, self._is_resumed = model, False
        self.steps, self._counter = steps, itertools.count()
        task = model.task
        with model.borrowed():
            if seed:
                model.given_data.restore_seeded(seed)
            else:
                model.given_data.restore()
            self.stream = BatchStream(task, model.batches, model.started_loaders)
            self.stream.rewind()
            self._pause()

    def _pause(self) -> None:
        task = self.model.task
        modules = Snapshot(task.reachable, self.model.given, without=task.trainable)
        self._resuming = saved_state(task.reachable, task.device, modules)

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        if self._is_resumed:
            yield
            return
        task = self.model.task
        with _BORROWING, borrowed(task.reachable, task.device, self.model.given):
            for restore in self._resuming:
                restore()
            try:
                self._is_resumed = True
                yield
            finally:
                self._is_resumed = False
            self._pause()

    def __iter__(self) -> "Training":
        return self

    def __next__(self) -> "Batch":
        with self.resumed():
            return Batch(self, next(self._counter))

    def buffers(self) -> Floats:
        with self.resumed():
            return self.model.joined(self.model.buffers)

    def close(self) -> None:
        self.stream.close()
        self._resuming = []


class Batch:
    """One update's. However often a rule asks, dropout has one mask and the buffers move once."""

    def __init__(self, training: Training, step: int) -> None:
        self._training, self._model, self._step = training, training.model, step
        self._has_moved_buffers = False
        self._draw()

    def _draw(self) -> None:
        stream = self._training.stream
        self._place, self._data = next(stream)
        self._moment = Moment(self._step, stream.epoch, self._training.steps)
        self._random: RandomState | None = None
        """As the batch's first forward pass found it."""

    def values(self, points: Floats) -> Floats:
        return np.array([self._asked(point, Tensor.item, False) for point in points.T])

    def gradients(self, points: Floats) -> Floats:
        gradients = [self._asked(point, self._gradient, True) for point in points.T]
        return gradients[0][:, None] if len(gradients) == 1 else np.column_stack(gradients)

    def _gradient(self, loss: Tensor) -> Floats:
        loss.backward()  # type: ignore[no-untyped-call]
        return self._model.take_gradient()

    def _asked(self, point: Floats, answer: Callable[[Tensor], Any], trains: bool) -> Any:
        model = self._model
        with (
            self._training.resumed(),
            torch.set_grad_enabled(trains or model.task.may_differentiate),
        ):
            write(model.task.trainable, point)
            if trains and not self._has_moved_buffers:
                self._has_moved_buffers = True
                return answer(self._loss())
            buffers = model.joined(model.buffers)
            result = answer(self._loss())
            write(model.buffers, buffers)
            return result

    def _loss(self) -> Tensor:
        """A batch that a `training_step` skips makes no update, so the next takes its place."""
        for _ in range(_MOST_SKIPPED):
            if (loss := self._forward()) is not None:
                return loss
            self._draw()
        raise ValueError(f"training_step returned None for {_MOST_SKIPPED:,} batches in a row.")

    def _forward(self) -> Tensor | None:
        """A later pass repeats the first one's draws, but does not rewind those of a rule."""
        task = self._model.task
        now = RandomState(task.device, task.reachable.generators)
        if self._random is None:
            self._random = now
            return task.loss(self._data, self._place, self._moment)
        self._random.restore()
        loss = task.loss(self._data, self._place, self._moment)
        now.restore()
        return loss
