# Fine-tuning only: the benchmark's training set, with its given addressees.
extends: _base.yaml
published_as: FO
train_file: data/benchmark/train.json
do_e_step: false
num_em_rounds: 15  # authors: 15 epochs
