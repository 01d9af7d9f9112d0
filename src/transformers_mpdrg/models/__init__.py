"""The models, their processor, and scoring candidate addressees with them."""
