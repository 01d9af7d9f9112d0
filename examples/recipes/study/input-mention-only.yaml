# The paper's model, on the mention rule's labels.
extends: mention-only.yaml
addressee_mode: input
