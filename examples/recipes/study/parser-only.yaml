# The shipped parser's labels, never changed. It was trained on some of these logs' links.
extends: default.yaml
do_e_step: false
