import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Every run ends with a garbage collection, which would otherwise walk all the imported libraries."""
    gc.freeze()
    yield
    gc.unfreeze()
