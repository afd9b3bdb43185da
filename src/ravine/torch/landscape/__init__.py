"""A user's model as a loss: `objective`."""

from ravine.torch.landscape.loss import ModelLoss, objective

__all__ = ["ModelLoss", "objective"]
