import pytest

import transformers_mpdrg as mp
from mpdrg.cli import main


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"mpdrg {mp.__version__}\n"
