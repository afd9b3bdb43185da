"""A drop-in for `torch.optim.SGD`."""
