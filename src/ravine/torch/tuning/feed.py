"""The batches of a training run, from any step on, and a fixed sample of them to score on."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import torch

from ravine.torch.problem import one_pass
from ravine.torch.snapshot import RandomState, samplers


class Place(NamedTuple):
    """Where a run stands in its data. With this it goes on as if it had never been parked."""

    taken: int
    epoch: int
    offset: int
    at_epoch_start: RandomState
    now: RandomState


class Feed:
    """Epoch after epoch. Only one is ever open, since persistent workers share their iterator."""

    def __init__(self, batches: Iterable[Any], device: torch.device) -> None:
        self._batches, self._device = batches, device
        self.taken = self._epoch = self._offset = 0
        self._at_epoch_start = self._randomness()
        self._stream = self._epochs()

    def __next__(self) -> Any:
        self.taken += 1
        return next(self._stream)

    def place(self) -> Place:
        return Place(
            self.taken, self._epoch, self._offset, self._at_epoch_start, self._randomness()
        )

    def seek(self, place: Place) -> None:
        self._epoch, self._offset = place.epoch, 0
        place.at_epoch_start.restore()
        self._at_epoch_start, self._stream = place.at_epoch_start, self._epochs()
        # A loader cannot jump, so the epoch's earlier batches are loaded again and dropped.
        for _ in range(place.offset):
            next(self)
        self.taken = place.taken
        place.now.restore()

    def _epochs(self) -> Iterator[Any]:
        while True:
            for sampler in samplers(self._batches):
                if hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(self._epoch)
            for batch in one_pass("batches", self._batches):
                self._offset += 1
                yield batch
            self._epoch, self._offset = self._epoch + 1, 0
            self._at_epoch_start = self._randomness()

    def _randomness(self) -> RandomState:
        return RandomState(self._device, self._batches)


def sample(name: str, batches: Iterable[Any], most: int) -> Iterator[Any]:
    """At most `most` batches. Held-out data is often sorted by class, so they are spread out."""
    stride = 1
    if isinstance(batches, Sequence) or (name == "validation" and _has_length(batches)):
        stride = max(len(batches) // most, 1)  # type: ignore[arg-type]
    return itertools.islice(one_pass(name, batches), 0, (most - 1) * stride + 1, stride)


def _has_length(batches: Iterable[Any]) -> bool:
    # Every DataLoader has `__len__`, which fails if its data set is a stream.
    return isinstance(getattr(batches, "dataset", batches), Sized)
