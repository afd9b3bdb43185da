"""The colours of methods and outcomes, shared by figures, the terminal and the lab.

The methods' are Okabe and Ito's, which stay apart under the common kinds of colour blindness.
"""

METHOD_COLOURS = {
    "gd": "#7a7a7a",
    "heavy-ball": "#d55e00",
    "nesterov": "#0072b2",
    "nesterov-restart": "#009e73",
    "adagrad": "#cc79a7",
    "rmsprop": "#e69f00",
    "adam": "#56b4e9",
}

SPEED_COLOURS = ("#fde725", "#7ad151", "#22a884", "#2a788e", "#414487")
"""For the cells of a stability map, from quick to slow: most of viridis."""

OUTCOME_COLOURS = {
    "converged": "#a9b3c9",
    "saddle": "#cc79a7",
    "cycling": "#e69f00",
    "diverged": "#f3d9cc",
    "undefined": "#7a7a7a",
    "unfinished": "#e6e9ef",
}
