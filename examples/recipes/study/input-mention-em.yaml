# The paper's model and the paper's EM.
extends: mention-em.yaml
addressee_mode: input
