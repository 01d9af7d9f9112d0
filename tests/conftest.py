import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test, nor a process that it starts, writes to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPDRG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora."""
    folder = os.environ.get("MPDRG_DATA")
    if not folder:
        pytest.skip("MPDRG_DATA does not point to the public corpora")
    return Path(folder)
