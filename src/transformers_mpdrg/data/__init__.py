"""From a chat to the examples that a trainer reads."""
