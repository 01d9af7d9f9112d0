# The same with alpha fixed, where validation would set it to its floor.
extends: _base.yaml
alpha: 0.5
