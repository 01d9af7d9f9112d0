from collections import Counter

import numpy as np
import pytest
import torch
from tiny import tiny_chat, tiny_model

from transformers_mpdrg import make_examples
from transformers_mpdrg.data import denoising
from transformers_mpdrg.data.denoising import DenoisingCollator, infill

MASK = -7


def test_infilling_hides_30_percent_in_spans_of_about_three():
    tokens = list(range(10_000))
    corrupted = infill(tokens, MASK, np.random.default_rng(0))
    left = [token for token in corrupted if token != MASK]
    assert len(left) == 7000 and left == sorted(set(left))
    assert 3000 / corrupted.count(MASK) == pytest.approx(3, abs=0.15)


def test_messages_are_shuffled_whole_and_the_noise_is_seeded(monkeypatch):
    _, processor = tiny_model()
    examples = list(make_examples(tiny_chat(12), 4, first_labels="previous"))[-4:]
    first, again, other = (DenoisingCollator(processor, seed)(examples)["input_ids"] for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)

    monkeypatch.setattr(denoising, "MASKED_SHARE", 0)
    batch = DenoisingCollator(processor, 0)(examples[:1])
    source, target = (processor.tokenizer.decode(batch[key][0, 1:]).split("</s>") for key in ("input_ids", "labels"))
    assert source != target and Counter(source) == Counter(target)
    assert target[-2].endswith(examples[0]["response"])


def test_a_causal_model_is_refused():
    with pytest.raises(ValueError, match="needs BART"):
        DenoisingCollator(tiny_model("gpt2")[1], 0)
