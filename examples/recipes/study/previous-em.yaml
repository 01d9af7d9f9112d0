# The paper's EM from previous-message labels.
extends: _base.yaml
first_labels: previous
prior: uniform
min_selected_examples: 0
