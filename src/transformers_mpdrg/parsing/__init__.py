"""Training and running the discourse parser."""
