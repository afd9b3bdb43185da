import numpy as np
import pytest
import torch

from ravine.torch import SGD, inspection, operations
from tests.torch.stepping import NESTEROV, ones, step


class Tagged(torch.Tensor):
    pass


def inspected(first, later):
    addresses = np.zeros(len(first), np.int64)
    verdict, _ = inspection.Inspector(first, addresses.ctypes.data).inspect(later)
    return verdict, addresses.tolist()


def test_addresses_are_torchs():
    shapes = [(), (0, 3), (5,), (2, 1, 2, 1, 2, 1, 2)]
    first, later = ([torch.ones(3, *shape)[1] for shape in shapes] for _ in range(2))
    assert inspected(first, first) == (inspection.SAME, [x.data_ptr() for x in first])
    assert inspected(first, later) == (inspection.MOVED, [x.data_ptr() for x in later])


CHANGES = {
    "none": lambda x: None,
    "number": lambda x: 0.5,
    "array": lambda x: x.numpy(),
    "subclass": lambda x: x.as_subclass(Tagged),
    "type of the same width": lambda x: x.view(torch.float64),
    "device": lambda x: x.to("meta"),
    "sparse": lambda x: x.to_sparse(),
    "dimensions": lambda x: x[..., None],
    "shape": lambda x: x[:3],
    "strides": lambda x: x.t(),
    "expanded": lambda x: x[:1].expand(4, 4),
    "negative": torch._neg_view,
    "conjugate": torch.conj,
    "zeros without memory": lambda x: torch._efficientzerotensor(x.shape, dtype=x.dtype),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_of_description_is_seen(change, capfd):
    x = torch.ones(4, 4, dtype=torch.complex64)
    assert inspected([x, x], [x, CHANGES[change](x)])[0] == inspection.CHANGED
    assert not capfd.readouterr().err


@pytest.mark.parametrize("earlier_steps", [0, 3])
@pytest.mark.parametrize("bytes_left", [0, 16, 399])
def test_a_view_of_a_freed_or_shortened_buffer_is_refused(bytes_left, earlier_steps):
    """Sharding libraries free a flat buffer while its views live on, at addresses that aren't 0."""
    a, b, flat = ones(3), ones(50), torch.ones(100)
    optimizer = SGD([("a", a), ("b", b)], **NESTEROV)
    step(optimizer, times=earlier_steps)
    a.grad, b.grad, before = torch.ones(3), flat[50:], a.tolist()
    flat.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match=r"'b'.*has been freed"):
        optimizer.step()
    assert a.tolist() == before


def test_a_copy_on_write_clone_keeps_its_values():
    p = ones(40)
    optimizer = SGD([p], lr=0.25)
    step(optimizer, times=2)
    clone = torch._lazy_clone(p.detach())
    optimizer.step()
    assert (clone.unique().tolist(), p.unique().tolist()) == ([0.5], [0.25])


@pytest.mark.parametrize("guess", [("_HANDLE_AT", 8), ("_KEYS_BEFORE", 16)])
def test_a_torch_that_is_laid_out_otherwise_takes_the_other_path(monkeypatch, guess):
    calls, update = [], operations.update
    monkeypatch.setattr(operations, "update", lambda *job: calls.append(update(*job)))
    monkeypatch.setattr(inspection, "interface", inspection.interface.__wrapped__)
    monkeypatch.setattr(inspection, *guess)
    p = ones(3)
    step(SGD([p], lr=0.25))
    assert (p.tolist(), len(calls)) == ([0.75] * 3, 1)
