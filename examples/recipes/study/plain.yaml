# A model that is never told the addressee.
extends: _base.yaml
mark_addressee: false
do_e_step: false
