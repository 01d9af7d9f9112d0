"""Finding the `evaluate` modules, and exporting one as a Space."""

import os
import re
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_SPACES = _PACKAGE / "metrics" / "spaces"
_NAMES = ("responses", "links")
_OWN_IMPORT = re.compile(r"^from (transformers_mpdrg\.|\.\.|\.)([\w.]+) import ", re.MULTILINE)


def metric_path(name: str) -> str:
    """The folder to pass to `evaluate.load` for the `"responses"` or `"links"` metric."""
    if name not in _NAMES:
        raise ValueError(f"There is no metric {name!r}. Choose one of {', '.join(_NAMES)}.")
    return str(_SPACES / f"mpdrg_{name}")


def export_metric(name: str, directory: str | os.PathLike[str]) -> str:
    """Write a metric as a Space that works without this package, in a new folder under `directory`; return that folder.

    `evaluate` finds a module by its folder's name, so keep that name for the Space.
    """
    source = Path(metric_path(name))
    target = Path(directory, source.name)
    if target.exists():
        raise FileExistsError(f"{target} already exists. Remove it, or choose another directory.")
    files: dict[str, str] = {}
    script = source / f"{source.name}.py"
    _flatten(script, files)
    files[script.name] += "\n# evaluate fetches only the files that this one imports itself.\n" + "".join(
        f"from .{Path(file).stem} import __name__ as _\n" for file in files if file != script.name
    )
    for extra in (source / "README.md", source / "requirements.txt", *source.glob("packages.txt"), _SPACES / "app.py"):
        files[extra.name] = extra.read_text(encoding="utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        draft.mkdir()
        for file, text in files.items():
            (draft / file).write_text(text, encoding="utf-8")
        draft.rename(target)
    return str(target)


def _flatten(path: Path, files: dict[str, str]) -> None:
    """Add a source file and all of ours that it imports to `files`, rewritten to lie in one folder."""

    def follow(match: re.Match[str]) -> str:
        imported = (path.parent if match[1] == "." else _PACKAGE).joinpath(*match[2].split(".")).with_suffix(".py")
        _flatten(imported, files)
        return f"from .{imported.stem} import "

    if path.name not in files:
        files[path.name] = _OWN_IMPORT.sub(follow, path.read_text(encoding="utf-8"))
