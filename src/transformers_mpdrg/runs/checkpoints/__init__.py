"""Writing and finding checkpoints, so that a crash loses none and no run overwrites another."""
