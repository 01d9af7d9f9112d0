# Previous-message labels, never changed.
extends: previous-em.yaml
do_e_step: false
