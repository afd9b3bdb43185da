"""A run on a network, against the NumPy loop that one would write by hand.

Both take 2,000 steps of 2-16-16-1 on 200 points, and note the loss at each. The loop keeps no path.
Times are of the processor, and the least of several interleaved repeats.
"""

import time

import numpy as np

import ravine

STEPS, LR, MOMENTUM, REPEATS = 2000, 0.1, 0.9, 7


def by_hand(net, method):
    x, y = net.training.inputs, net.training.labels[:, None]
    layers = net.layers.split(net.start)
    weights = [part.copy() for layer in layers for part in (layer[:, :-1].T, layer[:, -1])]
    velocities, losses = [np.zeros_like(w) for w in weights], []
    momentum = 0 if method == "gd" else MOMENTUM
    for _ in range(STEPS):
        probe = weights
        if method == "nesterov":
            probe = [w + momentum * v for w, v in zip(weights, velocities, strict=True)]
        w1, b1, w2, b2, w3, b3 = probe
        h1 = np.tanh(x @ w1 + b1)
        h2 = np.tanh(h1 @ w2 + b2)
        z = h2 @ w3 + b3
        losses.append(np.mean(np.logaddexp(0, z) - y * z))
        d3 = (1 / (1 + np.exp(-z)) - y) / len(y)
        d2 = d3 @ w3.T * (1 - h2**2)
        d1 = d2 @ w2.T * (1 - h1**2)
        gradients = x.T @ d1, d1.sum(0), h1.T @ d2, d2.sum(0), h2.T @ d3, d3.sum(0)
        for w, v, g in zip(weights, velocities, gradients, strict=True):
            if momentum:
                v *= momentum
                v -= LR * g
                w += v
            else:
                w -= LR * g
    return losses[-1]


def with_ravine(net, method):
    return ravine.run(net, method=method, lr=LR, momentum=MOMENTUM, steps=STEPS).losses[-2]


def main():
    net = ravine.network("spirals", hidden=(16, 16))
    print(f"{'method':12}{'by hand':>9}{'Ravine':>9}{'ratio':>7}   last losses")
    for method in ("gd", "heavy-ball", "nesterov"):
        times, losses = {by_hand: [], with_ravine: []}, {}
        for train in [by_hand, with_ravine] * REPEATS:
            began = time.process_time()
            losses[train] = train(net, method)
            times[train].append(time.process_time() - began)
        hand, ours = map(min, times.values())
        shown = ", ".join(f"{loss:.3g}" for loss in losses.values())
        print(f"{method:12}{hand:8.3f}s{ours:8.3f}s{ours / hand:7.2f}   {shown}")


if __name__ == "__main__":
    main()
