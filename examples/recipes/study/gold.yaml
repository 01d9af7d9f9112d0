# The given links alone, which cover about a third of the messages.
extends: _base.yaml
hide_given_links: false
first_labels: none
do_e_step: false
