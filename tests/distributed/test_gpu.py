"""What only a GPU can show."""

import numpy as np
import pytest
import torch
from runs import full_trainer
from tiny import GENERATORS, plain_log_likelihood, tiny_chat, tiny_model

from transformers_mpdrg import load_model, make_examples
from transformers_mpdrg.core.windows import NEW_THREAD
from transformers_mpdrg.models.scoring import score_candidates
from transformers_mpdrg.runs.checkpoints import on_disk

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("kind", GENERATORS)
def test_fp32_scores_equal_the_plain_loop(kind):
    model, processor = tiny_model(kind)
    model.to(DEVICE)
    examples = list(make_examples(tiny_chat(20), 4, first_labels="previous"))
    candidates = [[*range(len(example["messages"])), NEW_THREAD] for example in examples]
    scored = score_candidates(model, processor, examples, candidates)
    for example, options, (scores, _) in zip(examples, candidates, scored, strict=True):
        expected = [plain_log_likelihood(model, processor, example, option) for option in options]
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4)


def train_and_resume(folder, kind, precision, dtype):
    settings = {precision: True, "use_cpu": False, "predict_with_generate": True, "logging_nan_inf_filter": False}
    for rounds in (2, 3):
        trainer = full_trainer(folder, kind, num_em_rounds=rounds, **settings)
        seen = set()
        head = trainer.model.get_output_embeddings()
        head.register_forward_hook(lambda _, inputs, output, seen=seen: seen.add((output.device.type, output.dtype)))
        assert np.isfinite(trainer.train(True).training_loss)
        assert seen == {(DEVICE, dtype)}
    trainer.save_model()
    return trainer.history["rounds"]


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_trains_scores_generates_and_resumes(tmp_path, caplog, kind, precision, dtype):
    first, *later = train_and_resume(tmp_path, kind, precision, dtype)
    assert "is not finite" not in caplog.text
    assert len(later) == 2 and later[-1]["eval_loss"] < first["eval_loss"]
    for record in later:
        assert np.isfinite([record[name] for name in ("marginal_log_likelihood", "eval_loss", "eval_bleu_1")]).all()
    assert 12 in on_disk.whole_steps(tmp_path)
    assert (tmp_path / "checkpoint-12" / "scaler.pt").exists() == (precision == "fp16")
    assert all(weight.isfinite().all() for weight in load_model(str(tmp_path)).parameters())
