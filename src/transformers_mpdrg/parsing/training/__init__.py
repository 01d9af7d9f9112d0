"""Trains, adapts and calibrates the structural model."""
