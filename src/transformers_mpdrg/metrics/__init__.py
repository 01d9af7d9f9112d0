"""Scores for responses and for reply links."""
