"""EM training: examples, arguments, the trainer and its steps."""
