"""The metadata is in pyproject.toml. This adds the description that a package index shows."""

import re
from pathlib import Path

from setuptools import setup

# An index has none of the repository's files, so a relative link or picture would be broken there.
readme = Path("README.md").read_text(encoding="utf-8")
readme = re.sub(r"!\[[^]]*\]\((?!https:)[^)]*\)\n*", "", readme)
readme = re.sub(r"\[([^]]*)\]\((?!https:)([^)#]*)[^)]*\)", r"\1 (`\2`)", readme)

setup(long_description=readme, long_description_content_type="text/markdown")
