"""Times a look-up among 100,000 questions: python benchmarks/look_up.py MEMORY

MEMORY, a folder written by `mpdrg index`, is repeated up to that size, so a question has as many close neighbours as it
would in a large real chat. The questions asked are those of the Ubuntu IRC dev logs, and their encoding is timed too.
"""

import argparse
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from answers import answered_questions
from common import SCRATCH, hardware

import transformers_mpdrg as mp
from transformers_mpdrg.answers.memory_file import MEMORY_FILE, read_memory, write_memory


def enlarge(folder, size, output_dir):
    contents = read_memory(folder)
    rows = list(islice(cycle(range(len(contents.questions))), max(size - len(contents.questions), 0)))
    copies = {f"{contents.questions[row]} ({number})": contents.questions[row] for number, row in enumerate(rows)}
    answers = [replace(answer, question=copy) for copy, text in copies.items() for answer in contents.answers[text]]
    contents.add(list(copies), contents.vectors[rows], answers)
    write_memory(contents, output_dir)


def seconds(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("memory")
    parser.add_argument("--size", type=int, default=100_000, help="how many questions the memory should hold")
    args = parser.parse_args()
    enlarge(args.memory, args.size, SCRATCH.name)
    opening, memory = seconds(mp.AnswerMemory.from_pretrained, SCRATCH.name)
    megabytes = Path(SCRATCH.name, MEMORY_FILE).stat().st_size / 1e6
    print(f"{len(memory):,} questions take {megabytes:.0f} MB and open in {opening:.1f} s. {hardware()}")

    times = [seconds(memory.search, question["text"])[0] for question in answered_questions("dev")]
    median, slow, slowest = 1000 * np.percentile(times, [50, 95, 100])
    print(f"{len(times)} look-ups: median {median:.0f} ms, 95th percentile {slow:.0f} ms, slowest {slowest:.0f} ms")


if __name__ == "__main__":
    main()
