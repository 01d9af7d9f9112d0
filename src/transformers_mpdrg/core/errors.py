"""The error that tells a user's mistake from a bug."""


class InputError(ValueError):
    """A file, a setting or an argument cannot be used. The message names the cause and the remedy.

    The command line prints it on one line. Any other `ValueError` is a bug, and keeps its traceback.
    """
