import importlib

import pytest

from transformers_mpdrg.core.moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_released_path_gives_the_module_at_its_new_place(old, new):
    assert importlib.import_module(old) is importlib.import_module(new)
