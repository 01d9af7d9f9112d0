"""What travels with a model: its code, flattened into one folder, and its card."""
