# The paper's EM from previous-message labels.
extends: _base.yaml
