# This package's defaults: the parser gives the first labels, and is the prior of every E-step.
extends: _base.yaml
