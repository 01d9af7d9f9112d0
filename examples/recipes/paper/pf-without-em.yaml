# Pre-training on the parser's labels, then fine-tuning.
extends: fo.yaml
published_as: PF w/o EM
start_from: po-without-em
