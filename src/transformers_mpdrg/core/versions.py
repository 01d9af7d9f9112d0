"""The package's version, and the version of what it stores."""

from .errors import InputError

__version__ = "2.0.0"
FORMAT_VERSION = 1


def check_format_version(found: object, what: str, newest: int = FORMAT_VERSION) -> None:
    """Refuse a file that a later release wrote, rather than misread it. `what` is what the error calls the file."""
    if not isinstance(found, int) or found > newest:
        raise InputError(
            f"{what} has format version {found!r}, but transformers-mpdrg {__version__} reads up to version "
            f"{newest}. Upgrade transformers-mpdrg to open it."
        )
