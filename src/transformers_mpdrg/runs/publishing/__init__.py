"""The finished model: its card, its files and their upload."""
