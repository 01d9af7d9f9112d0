# Pre-training on the parser's labels, which never change. Ours: as many steps as with EM.
extends: po.yaml
published_as: PO w/o EM
do_e_step: false
