# Previous-message labels, never changed.
extends: _base.yaml
do_e_step: false
