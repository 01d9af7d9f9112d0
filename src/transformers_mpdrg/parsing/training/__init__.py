"""Trains and calibrates the parser."""
