# Pre-training only: EM on the Ubuntu Dialogue Corpus, starting from the parser's labels.
extends: _base.yaml
published_as: PO
train_file: data/pretraining.jsonl.gz
hard_em: true      # paper
alpha_target: 0.8  # paper: the kept share of the validation set is over 80% right
alpha_floor: 0.1   # ours: the paper does not say what happens when no share is
num_em_rounds: 10  # ours: the paper's curve peaks near round 6
# Also ours: the batch size and schedule of fine-tuning, and as many steps in each round as one pass over the corpus.
