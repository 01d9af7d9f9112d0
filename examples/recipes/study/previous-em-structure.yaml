# EM with structure, from previous-message labels.
extends: _base.yaml
prior: structure
prune_top_k: 3
