"""The paper's algorithm. Start with `trainer.py`, then read `rounds.py`."""
