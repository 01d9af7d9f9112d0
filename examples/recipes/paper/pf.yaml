# Pre-training, then fine-tuning from the checkpoint that did best on the benchmark's validation set.
extends: fo.yaml
published_as: PF
start_from: po
