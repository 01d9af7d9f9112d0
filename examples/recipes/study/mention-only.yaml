# The mention rule's labels, never changed.
extends: _base.yaml
first_labels: mention
do_e_step: false
