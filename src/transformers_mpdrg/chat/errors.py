"""The error that bad chat input raises."""


class ChatError(ValueError):
    """A chat cannot be read. The message names the file, the place and the remedy."""
