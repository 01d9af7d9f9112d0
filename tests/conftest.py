import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora."""
    folder = os.environ.get("MPDRG_DATA")
    if not folder:
        pytest.skip("MPDRG_DATA does not point to the public corpora")
    return Path(folder)
