"""Everything that travels to the Hub with a checkpoint: one flat folder that imports nothing else of ours."""
