"""The views of a network. They train it as they go, in turns: see `lab.streaming`."""
