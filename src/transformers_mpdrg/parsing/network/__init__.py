"""The parser's network. It runs on numpy, and travels with every checkpoint as remote code."""
