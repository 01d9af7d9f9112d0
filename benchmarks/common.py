"""What the model benchmarks share: real windows, the models, and honest clocks."""

import argparse
import os
import platform
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig

import transformers_mpdrg as mp

CANDIDATES = 8
PADDED_CONTEXT, PADDED_RESPONSE = 384, 50
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
SCRATCH = tempfile.TemporaryDirectory(prefix="mpdrg-benchmark-")


def model_arguments(description, model, cpu_examples, gpu_examples):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help="a Hub name or a folder")
    parser.add_argument("--random_weights", action="store_true", help="read only the model's config and tokenizer")
    parser.add_argument("--examples", type=int, default=gpu_examples if ON_GPU else cpu_examples)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def dev_examples():
    """The examples of ubuntu-irc dev, or of the bundled chat, with their links hidden; and the source's name."""
    dev = Path(os.environ.get("MPDRG_DATA", "/nonexistent"), "ubuntu-irc", "dev")
    source = dev if dev.is_dir() else Path(__file__).parents[1] / "examples" / "data" / "help-channel.log"
    chat = mp.load_chat(source, quiet=True)
    examples = mp.make_examples(chat, CANDIDATES, first_labels="previous", hide_given_links=True)
    return examples, "ubuntu-irc dev" if dev.is_dir() else "the bundled chat"


def sample_rows(corpus, count):
    """Examples with a full window, in four runs spread over the corpus."""
    full = np.flatnonzero(corpus.context_sizes == CANDIDATES)
    return np.concatenate([part[len(part) // 8 :][: -(-count // 4)] for part in np.array_split(full, 4)])[:count]


def load_bart(args, mode):
    torch.manual_seed(0)
    if args.random_weights:
        config = mp.AddresseeBartConfig.from_pretrained(args.model, addressee_mode=mode)
        with DEVICE:
            model = mp.AddresseeBartForConditionalGeneration(config)
    else:
        model = mp.load_model(args.model, addressee_mode=mode)
    if mode != "focus":  # a table of zeros would make all candidates tie, and agreement meaningless
        torch.nn.init.normal_(model.model.encoder.addressee_embeddings.weight[1], std=0.02)
    return model.to(DEVICE).eval()


def load_stock(args, auto_class):
    if args.random_weights:
        with DEVICE:
            model = auto_class.from_config(AutoConfig.from_pretrained(args.model), dtype=torch.float32)
    else:
        model = auto_class.from_pretrained(args.model, dtype=torch.float32)
    return model.to(DEVICE).eval()


def trainer_for(model, args, examples, processor_options=None, **settings):
    """A trainer with a new processor, so that no timing profits from another's cache of tokens."""
    quiet = {"disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no", "overwrite_output_dir": True}
    arguments = mp.EMTrainingArguments(SCRATCH.name, **quiet | {"prior": "uniform"} | settings)
    processor = mp.AddresseeProcessor.from_pretrained(args.model, **processor_options or {})
    with redirect_stdout(sys.stderr):  # DeepSpeed, where installed, logs to standard output as it is imported
        return mp.EMTrainer(model, arguments, train_dataset=examples, processing_class=processor)


def stock_inputs(processor, rows, padded):
    """What stock BART takes for these examples, padded as in the authors' settings or to the longest."""
    inputs = dict(processor(rows))
    del inputs["addressee_ids"]
    if padded:
        fills = {"input_ids": processor.tokenizer.pad_token_id, "attention_mask": 0, "labels": -100}
        for name, fill in fills.items():
            width = PADDED_RESPONSE if name == "labels" else PADDED_CONTEXT
            inputs[name] = torch.nn.functional.pad(inputs[name], (0, width - inputs[name].shape[1]), value=fill)
    return {name: tensor.to(DEVICE) for name, tensor in inputs.items()}


def clock():
    """Seconds. On one CPU thread it is processor time, which other work on the machine disturbs less."""
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() if ON_GPU or torch.get_num_threads() > 1 else time.process_time()


def timed(work):
    """The seconds that `work()` takes, and its result."""
    started = clock()
    result = work()
    return clock() - started, result


@contextmanager
def counting_flops(model):
    """Yields a list whose sum is the floating-point work of the model's linear layers."""
    counts = []

    def count(layer, inputs, output):
        counts.append(2 * output.numel() * layer.in_features)

    hooks = [layer.register_forward_hook(count) for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    yield counts
    for hook in hooks:
        hook.remove()


def hardware():
    name = torch.cuda.get_device_name() if ON_GPU else torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def note(text):
    print(text, file=sys.stderr, flush=True)
