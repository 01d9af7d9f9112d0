"""MkDocs hooks that put what lies outside `docs/` on the site: the README, the changelog and linked source files."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
SOURCE_LINK = re.compile(r"\]\((?:\.\./)?((?:benchmarks|examples|scripts|src|tests)/[^)#]+)")


def on_files(files, config):
    pages = [*(ROOT / name for name in ROOT_PAGES), *ROOT.glob("docs/*.md")]
    sources = {path for page in pages for path in SOURCE_LINK.findall(page.read_text(encoding="utf-8"))}
    for path, address in (ROOT_PAGES | {path: path for path in sources}).items():
        files.append(File.generated(config, address, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, **_):
    """Links are written for the repository. On the site, its root and `docs/` are one folder."""
    markdown = re.sub(r"\]\((?:docs|\.\.)/", "](", markdown)
    for path, address in ROOT_PAGES.items():
        markdown = markdown.replace(f"]({path}", f"]({address}")
    return markdown
