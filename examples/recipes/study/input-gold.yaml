# The paper's model on the given links.
extends: gold.yaml
addressee_mode: input
