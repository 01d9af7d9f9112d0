# EM with structure, from previous-message labels. The shipped parser was trained on these logs' links, so it is kept fixed.
extends: _base.yaml
prior: structure
prune_top_k: 3
update_structure: false
