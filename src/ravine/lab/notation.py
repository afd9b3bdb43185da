"""The symbols that the lab writes rules in."""

SYMBOLS = {
    "lr": "η",
    "momentum": "μ",
    "beta2": "β₂",
    "eps": "ε",
    "weight_decay": "λ",
    "momentum_decay": "ψ",
    "nu": "ν",
    "noise": "σ",
}
