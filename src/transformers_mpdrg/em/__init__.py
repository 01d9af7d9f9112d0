"""The paper's algorithm. Start with `rounds.py`, which is the loop, then `e_step.py` and `m_step.py`."""
