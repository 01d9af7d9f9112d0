"""The files and processes of a training run: checkpoints, history, launching and publishing."""
