"""A model can repeat its chat, so a new repository is private, and a private upload never reaches a public one.

The Hub applies `private=True` only to a repository that it creates, and says nothing about one that exists.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from ..core.errors import InputError


def require_private(repo_id: str, token: str | bool | None) -> None:
    """Create a private repository, or refuse one that exists and is public."""
    api = HfApi()
    full_name = api.create_repo(repo_id, token=token, private=True, exist_ok=True).repo_id
    if api.repo_info(full_name, token=token).private is False:
        raise InputError(
            f"A private upload was asked for, but {full_name} exists and is public, so nothing was uploaded. Make it "
            "private in its settings on the Hub, or choose another name. In training, set hub_private_repo=True."
        )


def prepare_repository(repo_id: str, options: Mapping[str, Any]) -> None:
    """Unless a push's keywords say otherwise, a new repository is private and an old one stays as it is."""
    if options.get("private"):
        require_private(repo_id, options.get("token"))
    elif options.get("private") is None:
        HfApi().create_repo(repo_id, token=options.get("token"), private=True, exist_ok=True)


def check_push_on_save(folder: str | os.PathLike[str], options: Mapping[str, Any]) -> None:
    """`prepare_repository` for a call of `save_pretrained(folder, **options)`, if that uploads."""
    if options.get("push_to_hub"):
        prepare_repository(options.get("repo_id") or Path(folder).name, options)
