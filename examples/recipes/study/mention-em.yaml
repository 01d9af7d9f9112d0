# The paper's EM from the mention rule's labels.
extends: _base.yaml
first_labels: mention
