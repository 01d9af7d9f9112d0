"""Examples a second that the M-step trains on, against stock BART with dynamic padding."""

import json
import sys
from contextlib import redirect_stdout

import torch
from common import (
    DEVICE,
    ON_GPU,
    clock,
    dev_examples,
    hardware,
    load_bart,
    load_stock,
    model_arguments,
    note,
    sample_rows,
    stock_inputs,
    timed,
    trainer_for,
)
from transformers import AutoModelForSeq2SeqLM, TrainerCallback

import transformers_mpdrg as mp
from transformers_mpdrg.data.table import ExampleTable

BATCH = 64 if ON_GPU else 8


def dynamic_speed(args, sample):
    """A plain loop over stock BART, with each batch padded to its longest row, and PyTorch's default AdamW."""
    model = load_stock(args, AutoModelForSeq2SeqLM).train()
    processor = mp.AddresseeProcessor.from_pretrained(args.model)
    optimizer = torch.optim.AdamW(model.parameters(), 4e-5)

    def train(steps):
        for step in range(steps):
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=args.bf16):
                loss = model(**stock_inputs(processor, sample[step * BATCH :][:BATCH], padded=False)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    train(1)
    steps = len(sample) // BATCH
    return steps * BATCH / timed(lambda: train(steps))[0]


class MStepClock(TrainerCallback):
    def on_epoch_begin(self, *args, **kwargs):
        self.started = clock()

    def on_epoch_end(self, *args, **kwargs):
        self.seconds = clock() - self.started


def our_speed(args, examples, mode):
    """One round of the trainer, with its reading and tokenizing. `dynamic_speed` has warmed the kernels up."""
    settings = {"num_em_rounds": 1, "per_device_train_batch_size": BATCH, "bf16": args.bf16}
    trainer, stopwatch = trainer_for(load_bart(args, mode), args, examples, **settings), MStepClock()
    trainer.add_callback(stopwatch)
    with redirect_stdout(sys.stderr):
        trainer.train()
    return len(examples) / stopwatch.seconds


def main():
    parser = model_arguments(__doc__, "facebook/bart-base", cpu_examples=64, gpu_examples=4096)
    parser.add_argument("--bf16", action="store_true", help="mixed precision, for every way alike")
    args = parser.parse_args()
    examples, source = dev_examples()
    examples = examples.select(sample_rows(ExampleTable(examples, source), args.examples), keep_in_memory=True)
    speeds = {"dynamic": dynamic_speed(args, list(examples))}
    for name, mode in (("exact", "input"), ("focus", "focus")):
        speeds[name] = our_speed(args, examples, mode)
        note(f"{name}: {speeds[name]:.2f} examples/s, {speeds[name] / speeds['dynamic']:.1f} x dynamic")
    result = {"examples_per_second": speeds, "examples": len(examples), "batch_size": BATCH}
    result |= {"bf16": args.bf16, "data": source, "hardware": hardware()}
    print(json.dumps(result, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
