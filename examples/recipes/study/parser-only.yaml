# The shipped parser's labels, never changed. It was trained on these logs' links.
extends: _base.yaml
first_labels: parser
do_e_step: false
