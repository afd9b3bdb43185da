"""Arithmetic recorded as straight-line programs, and the back ends that run them."""
