"""A program on long vectors gives what it gives all at once."""

import numpy as np
import pytest

from ravine.program import blocks
from ravine.rules import RULES


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rule_in_blocks_is_the_rule_on_whole_vectors(rule, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 4)
    x, g, *state = np.random.default_rng(0).random((2 + len(rule.trace.state), 10, 1)) / 2
    state[-1] = 0.25
    inputs = [x, g - 0.25, 3, *state, *rule.setting_values(lr=0.1, momentum=0.9)]
    whole = rule.trace.update(*map(np.float64, inputs))
    narrow = [part.astype(np.float32) if np.ndim(part) else part for part in inputs]
    in_blocks = blocks.in_blocks(rule.trace.update, narrow, [np.full_like(narrow[0], np.nan)])
    assert in_blocks[0].dtype == np.float32
    for ours, theirs in zip(in_blocks, whole, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
