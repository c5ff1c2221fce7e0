"""What snug_decoder.py must give, from transformers. It is not timed."""

from __future__ import annotations

import torch
import transformers

from bench.speed.engines import Task


def load(threads: int, model: str, prompt: list[int], steps: list[int]) -> list[Task]:
    torch.set_num_threads(threads)
    with torch.no_grad():
        network = transformers.GPT2LMHeadModel.from_pretrained(model).eval()
        logits = network(torch.tensor([prompt + steps])).logits[0, len(prompt) :]
    scores = logits.double().log_softmax(-1).amax(-1).numpy()
    return [Task(lambda: None, lambda: [scores])]
