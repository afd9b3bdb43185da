"""Fine-tune distilgpt2 on a small text, with a plan from `tune`.

    pip install transformers
    python examples/finetune_gpt2.py [TEXT_FILE]

The default text is Python's own help. The model is a download of 350 MB. To stay within minutes on
a CPU, only the last of its six blocks trains.
"""

import math
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from ravine.torch import tune

NAME, STEPS, ROWS, CONTEXT, HELD_OUT = "distilbert/distilgpt2", 40, 2, 32, 8


def make_batches(tokenizer, text):
    ids = torch.tensor(tokenizer(text, verbose=False).input_ids)
    windows = ids[: len(ids) // CONTEXT * CONTEXT].view(-1, CONTEXT)
    if len(windows) < 3 * HELD_OUT * ROWS:
        sys.exit(f"The text has {len(ids)} tokens, and {3 * HELD_OUT * ROWS * CONTEXT} are needed.")
    shuffled = windows[torch.randperm(len(windows))]
    return [{"input_ids": rows, "labels": rows} for rows in shuffled.split(ROWS)]


@torch.no_grad()
def perplexity(model, batches):
    return math.exp(sum(model(**batch).loss.item() for batch in batches) / len(batches))


def main(path=None):
    torch.manual_seed(0)
    text = Path(path).read_text(encoding="utf-8") if path else " ".join(topics["types"].split())
    batches = make_batches(AutoTokenizer.from_pretrained(NAME), text)
    test, validation = batches[:HELD_OUT], batches[HELD_OUT : 2 * HELD_OUT]
    batches = batches[2 * HELD_OUT :]
    model = AutoModelForCausalLM.from_pretrained(NAME).requires_grad_(False)
    model.transformer.h[-1].requires_grad_(True)
    before = perplexity(model, test)

    # The model computes its own loss from the labels, so there is no loss function.
    plan = tune(model, None, batches, STEPS, validation=validation)
    print(plan, plan.code(), sep="\n\n", end="\n\n")
    model.load_state_dict(plan.weights)
    print(f"Held-out perplexity: {before:.1f} before, {perplexity(model, test):.1f} after.")


if __name__ == "__main__":
    main(*sys.argv[1:])
