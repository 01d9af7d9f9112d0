"""The network that ranks the messages that a message may answer, and its training."""
