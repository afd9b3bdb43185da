"""SGD and Muon, each in a folder, beside the checks, state and checkpoints that they share."""

from ravine.torch.optimizers.muon.optimizer import Muon
from ravine.torch.optimizers.muon.split import muon_split
from ravine.torch.optimizers.sgd.optimizer import SGD
from ravine.torch.optimizers.statistics import Statistics

__all__ = ["SGD", "Muon", "Statistics", "muon_split"]
