"""The structural model. It runs on numpy, and travels with every checkpoint as remote code."""
